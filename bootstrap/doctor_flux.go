package bootstrap

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const operatorImage = "ghcr.io/controlplaneio-fluxcd/flux-operator"

// anywhere stands for a pod that cannot be foreseen. No rule objects to it.
var anywhere = corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}

// newOperator selects the same nodes as the affinity that `up` commits.
var newOperator = corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
	RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelOSStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"linux"}},
			{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"amd64", "arm64"}},
		},
	}}},
}}}

// profile describes the cluster's Flux or, if it has none, the one that it would get.
func (l *liveFlux) profile() doctor.Flux {
	flux := doctor.Flux{Namespace: l.namespace, Installed: l.version()}
	first := l.firstDeployment()
	if first == nil {
		flux.Pod, flux.Needs64Bit = newOperator, true
		return flux
	}
	available, _, _ := unstructured.NestedInt64(first.Object, "status", "availableReplicas")
	flux.Pod, flux.CanWait = podOf(first), available > 0
	flux.Needs64Bit = runsOperatorImage(flux.Pod)
	return flux
}

func (l *liveFlux) firstDeployment() *unstructured.Unstructured {
	return cmp.Or(l.operator(), l.deployments["source-controller"])
}

// profile describes the Flux that git defines, as far as git does.
func (u *up) profile() doctor.Flux {
	t, flux := u.draft.Tree(), u.live.profile()
	flux.Namespace = cmp.Or(t.Root.Namespace, manifests.DefaultNamespace)
	inGit := cmp.Or(t.Find("apps", kindDeployment, flux.Namespace, operatorName), t.Find("apps", kindDeployment, flux.Namespace, "source-controller"))
	if release, found := operatorRelease(t); found {
		flux.Pod = podOfRelease(t, release)
	} else if inGit != nil {
		flux.Pod = podOf(inGit.Unstructured)
	} else if u.live.operator() == nil {
		flux.Pod = anywhere
	}
	flux.Needs64Bit = runsOperatorImage(flux.Pod)
	// A pod that is down may only be restarting on the node that it has.
	flux.CanWait = u.live.firstDeployment() != nil || u.opts.Wait == WaitNone
	return flux
}

// podOfRelease reads the chart's values, which name a pod's fields as the pod does.
func podOfRelease(t *tree.Tree, release tree.Release) corev1.PodSpec {
	values, err := t.Values(release.Object)
	if err != nil || len(entries(release.Object.Unstructured, "spec", "postRenderers")) > 0 {
		return anywhere
	}
	return decodePod(map[string]any{
		"affinity": values["affinity"], "nodeSelector": values["nodeSelector"], "tolerations": values["tolerations"],
		"containers": []any{map[string]any{"image": cmp.Or(text(objectOf(values), "image", "repository"), operatorImage)}},
	})
}

func podOf(deployment *unstructured.Unstructured) corev1.PodSpec {
	spec, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "template", "spec")
	fields, _ := spec.(map[string]any)
	return decodePod(fields)
}

func decodePod(fields map[string]any) (pod corev1.PodSpec) {
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &pod) != nil {
		return anywhere // The API server will say what is wrong with it.
	}
	return pod
}

// runsOperatorImage is false for an image from elsewhere, which may be a 32-bit build.
func runsOperatorImage(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return strings.HasPrefix(c.Image, operatorImage) })
}
