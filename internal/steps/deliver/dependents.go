package deliver

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Dependents lists the workloads, and the Pods without one, that run and would
// not start again without a Secret or, if keys are given, without one of those.
func Dependents(ctx context.Context, cluster *kube.Client, secret report.Ref, keys []string) (dependents []report.Ref, _ error) {
	needs := func(u use) bool {
		return u.kind == secret.Kind && u.name == secret.Name && !u.optional && (len(keys) == 0 || slices.Contains(keys, u.key))
	}
	pods, err := (&Delivery{cluster: cluster}).listPods(ctx, []input{{ref: secret}})
	for _, pod := range pods {
		if !hasEnded(&pod) && slices.ContainsFunc(usesOf(&pod.Spec), needs) {
			dependents = sets.Add(dependents, cmp.Or(workloadOf(&pod), report.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}))
		}
	}
	return dependents, err
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
