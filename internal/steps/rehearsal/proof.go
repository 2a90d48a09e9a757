package rehearsal

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Applied reports whether a Kustomization has applied the commit. One that waits
// for a held object never records that, but has got as far as its health checks.
func Applied(kustomization *unstructured.Unstructured, commit string) bool {
	ready, found := kube.Condition(kustomization, "Ready")
	if !found {
		return false
	}
	has := func(field string) bool {
		return strings.HasSuffix(nested.Text(kustomization, "status", field), ":"+commit)
	}
	_, checked := kube.Condition(kustomization, "Healthy")
	return has("lastAppliedRevision") ||
		has("lastAttemptedRevision") && checked && (ready.Status == metav1.ConditionUnknown || ready.Reason == "HealthCheckFailed")
}

// ProvedNothing reports whether a part of the tree was not tried, and all that
// came up only leads to such parts. Neither list has the objects that run Flux.
func ProvedNothing(t *tree.Tree, up, untried []report.Ref) bool {
	matters := func(ref report.Ref) bool {
		return ref != t.Root.Ref && (ref.Kind == kindKustomization || ref.Kind == kindRelease || ref.Kind == kindResourceSet) ||
			slices.Contains(workloadKinds, ref.Kind)
	}
	// What a chart or another repository has brought cannot be seen, and counts.
	unseen := slices.ContainsFunc(up, func(ref report.Ref) bool { return ref.Kind == kindRelease }) ||
		slices.ContainsFunc(t.Kustomizations, func(k *tree.Kustomization) bool { return k.External && slices.Contains(up, k.Ref) })
	ran := func(object *tree.Object) bool {
		switch kind := object.GroupVersionKind(); {
		case IsOfFlux(kind.Group), kind.Kind == "Namespace", kind.Kind == kindSecret:
			return false
		case object.Generator != nil:
			return slices.Contains(up, object.Generator.Ref())
		case object.Owner == t.Root: // It may hold Flux's own manifests.
			return !slices.Contains(untried, t.Root.Ref) && object.GetNamespace() != "" && object.GetNamespace() != t.Root.Namespace
		}
		return slices.Contains(up, object.Owner.Ref)
	}
	return slices.ContainsFunc(untried, matters) && !unseen && !slices.ContainsFunc(t.Objects(), ran)
}
