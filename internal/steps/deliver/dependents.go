package deliver

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Dependents lists the running workloads whose Pods would not start again
// without a Secret or, if keys are given, without one of those.
func Dependents(ctx context.Context, cluster *kube.Client, secret report.Ref, keys []string) ([]report.Ref, error) {
	inputs := []input{{ref: secret, keys: keys}}
	pods, err := (&Delivery{cluster: cluster}).listPods(ctx, inputs)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(usesOf(&pod.Spec), func(u use) bool {
			needed := u.kind == secret.Kind && u.name == secret.Name && !u.optional && (len(keys) == 0 || slices.Contains(keys, u.key))
			if needed {
				inputs[0].keys = sets.Add(inputs[0].keys, u.key)
			}
			return needed
		})
	})
	return workloadsOf(readersAmong(pods, inputs)), err
}
