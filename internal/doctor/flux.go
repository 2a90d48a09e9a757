package doctor

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/repo/precede"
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

// fluxInCluster describes the cluster's Flux or, if it has none, the one that it would get.
func fluxInCluster(present *live.Flux) Flux {
	f := Flux{Namespace: present.Namespace, Installed: present.Version(), Pod: newOperator, Needs64Bit: true}
	if first := firstDeployment(present); first != nil {
		f.Pod, f.CanWait = podOf(first), nested.Int(first, "status", "availableReplicas") > 0
		f.Needs64Bit = runsOperatorImage(f.Pod)
	}
	return f
}

func firstDeployment(present *live.Flux) *unstructured.Unstructured {
	return cmp.Or(present.Operator(), present.Deployments["source-controller"])
}

// FluxInGit describes the Flux that git defines, as far as git does.
func FluxInGit(t *tree.Tree, present *live.Flux) Flux {
	f := fluxInCluster(present)
	f.Namespace = cmp.Or(t.Root.Namespace, manifests.DefaultNamespace)
	inGit := cmp.Or(t.Find("apps", flux.Deployment, f.Namespace, flux.Operator), t.Find("apps", flux.Deployment, f.Namespace, "source-controller"))
	if release, found := t.FindRelease(flux.Operator); found {
		f.Pod = podOfRelease(t, release)
	} else if inGit != nil {
		f.Pod = podOf(inGit.Unstructured)
	} else if present.Operator() == nil {
		f.Pod = anywhere
	}
	f.BringsNetwork, f.nodes = len(precede.Plugins(precede.Flux(t))) > 0, present.Nodes
	// A pod that is down may only be restarting on the node that it has.
	f.Needs64Bit, f.CanWait = runsOperatorImage(f.Pod), firstDeployment(present) != nil
	return f
}

// podOfRelease reads the chart's values, which name a pod's fields as the pod does.
func podOfRelease(t *tree.Tree, release tree.Release) corev1.PodSpec {
	values, err := t.Values(release.Object)
	if err != nil || len(nested.Maps(release.Object.Unstructured, "spec", "postRenderers")) > 0 {
		return anywhere
	}
	return decodePod(map[string]any{
		"affinity": values["affinity"], "nodeSelector": values["nodeSelector"], "tolerations": values["tolerations"],
		"containers": []any{map[string]any{"image": cmp.Or(nested.Text(values, "image", "repository"), operatorImage)}},
	})
}

func podOf(deployment *unstructured.Unstructured) corev1.PodSpec {
	return decodePod(nested.Map(deployment, "spec", "template", "spec"))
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
