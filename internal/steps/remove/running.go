package remove

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const (
	pruneAnnotation = flux.KustomizeGroup + "/prune"
	// manager owns the fields that are set here. Flux would take back those of kube.FieldManager.
	manager = "pilotlight"
)

// running is an add-on as the cluster has it.
type running struct {
	cluster *kube.Client
	// parts come before those that they depend on.
	parts []*part
	// kept are the objects that stay.
	kept []report.Ref
}

// part is a Kustomization, and the objects that go with it.
type part struct {
	*unstructured.Unstructured
	objects []*unstructured.Unstructured
}

func findRunning(ctx context.Context, cluster *kube.Client, recipe manifests.Recipe) (*running, error) {
	all, err := cluster.List(ctx, flux.KustomizeAPI, flux.Kustomization, "")
	if err != nil {
		return nil, err
	}
	r := &running{cluster: cluster}
	for _, each := range dependentsFirst(sets.Where(all, func(k *unstructured.Unstructured) bool {
		return addon.Owns(recipe, k.GetLabels()[manifests.AddonLabel])
	})) {
		var stubs []*unstructured.Unstructured
		for _, entry := range nested.Maps(each, "status", "inventory", "entries") {
			if id, err := object.ParseObjMetadata(nested.Text(entry, "id")); err == nil {
				apiVersion := id.GroupKind.WithVersion(nested.Text(entry, "v")).GroupVersion().String()
				stubs = append(stubs, kube.Stub(apiVersion, report.Ref{Kind: id.GroupKind.Kind, Namespace: id.Namespace, Name: id.Name}))
			}
		}
		present, err := cluster.GetAll(ctx, stubs)
		if err != nil {
			return nil, err
		}
		r.parts = append(r.parts, &part{each, sets.Where(present, func(o *unstructured.Unstructured) bool { return flux.ApplierOf(o) == kube.RefOf(each) })})
	}
	return r, nil
}

func dependentsFirst(parts []*unstructured.Unstructured) (ordered []*unstructured.Unstructured) {
	for len(parts) > 0 {
		var needed []string
		for _, each := range parts {
			for _, dependency := range nested.Maps(each, "spec", "dependsOn") {
				needed = append(needed, nested.Text(dependency, "name"))
			}
		}
		// In a cycle, any will do.
		i := max(0, slices.IndexFunc(parts, func(k *unstructured.Unstructured) bool { return !slices.Contains(needed, k.GetName()) }))
		ordered = append(ordered, parts[i])
		parts = slices.Delete(parts, i, i+1)
	}
	return ordered
}

func (r *running) objects() (all []*unstructured.Unstructured) {
	for _, p := range r.parts {
		all = append(all, p.objects...)
	}
	return all
}

func (r *running) remarks() []string {
	if len(r.kept) == 0 {
		return nil
	}
	return []string{"these stay in the cluster, since they may hold data: " + strings.Join(sets.Map(r.kept, report.Ref.String), ", ")}
}

// plan holds the parts before the push, and empties them after it.
func (r *running) plan(removal *addon.Removal) plan.Plan {
	var holds, pauses plan.Plan
	var deletions []plan.Plan
	for _, p := range r.parts {
		if p.GetAnnotations()[pruneAnnotation] != "disabled" {
			holds = append(holds, r.hold(p, removal))
		}
		pauses = append(pauses, &plan.Change{Apply: func(ctx plan.WriteContext) error {
			return r.patch(ctx, p, map[string]any{"spec": map[string]any{"suspend": true}})
		}})
		// A controller needs its ServiceAccount and its Secrets to finalize an object.
		custom := sets.Where(p.objects, isCustom)
		deletions = append(deletions, r.delete(custom, removal.Settled), r.delete(sets.Without(p.objects, custom), ""))
	}
	for _, p := range r.parts {
		deletions = append(deletions, r.delete([]*unstructured.Unstructured{p.Unstructured}, ""))
	}
	return append(holds, plan.Sequence(append([]plan.Plan{pauses, removal.Account}, deletions...)...).In(plan.AfterPush)...)
}

// hold keeps Flux from pruning a part. It is undone if the commit fails, but outlasts a pull request.
func (r *running) hold(p *part, removal *addon.Removal) *plan.Change {
	ref := kube.RefOf(p.Unstructured)
	return &plan.Change{
		Apply: func(ctx plan.WriteContext) error {
			return r.patch(ctx, p, kube.Annotations(map[string]string{pruneAnnotation: "disabled"}))
		},
		Writes: []report.Change{{Verb: report.Update, Ref: ref, Diff: "+" + pruneAnnotation + ": disabled\n"}},
		Cleanup: func(ctx plan.WriteContext) ([]report.Change, error) {
			pushed := slices.ContainsFunc(removal.Written(), func(write report.Change) bool { return write.Kind == report.KindCommit })
			if pushed || len(removal.Commits()) == 0 {
				return nil, nil
			}
			return nil, r.patch(ctx, p, map[string]any{"metadata": map[string]any{"annotations": map[string]any{pruneAnnotation: nil}}})
		},
	}
}

func (r *running) patch(ctx plan.WriteContext, p *part, fields map[string]any) error {
	return r.cluster.MergePatchAs(ctx, manager, p.GetAPIVersion(), kube.RefOf(p.Unstructured), fields)
}

func isCustom(o *unstructured.Unstructured) bool {
	group := o.GroupVersionKind().Group
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// delete waits until the objects are gone. It does not wait for the finalizers of the settled API group.
func (r *running) delete(objects []*unstructured.Unstructured, settled string) (changes plan.Plan) {
	for _, o := range objects {
		ref, apiVersion := kube.RefOf(o), o.GetAPIVersion()
		changes = append(changes, change.One("Delete "+ref.String(), report.Delete, ref, func(ctx plan.WriteContext) error {
			if err := r.cluster.Delete(ctx, apiVersion, ref); err != nil {
				return err
			}
			var finalizers []string
			err := r.cluster.Await(ctx, apiVersion, ref, func(present *unstructured.Unstructured) (bool, error) {
				if present == nil || present.GetUID() != o.GetUID() {
					return true, nil
				}
				if finalizers = present.GetFinalizers(); settled != "" && o.GroupVersionKind().Group == settled {
					// If it fails because the object has gone meanwhile, the watch says so.
					_ = r.cluster.MergePatch(ctx, apiVersion, ref, map[string]any{"metadata": map[string]any{"finalizers": nil}})
				}
				return false, nil
			})
			if errors.Is(err, context.DeadlineExceeded) {
				return report.Errorf(report.Failed, "%s is still being deleted", ref).WithDetails("it waits for " + strings.Join(finalizers, ", ")).
					WithHint("see that its controller runs, with `pilotlight status`; the same command then finishes the removal")
			}
			return err
		})...)
	}
	return changes
}
