// Package uninstall removes Flux and its operator, however they were installed.
// Workloads, Namespaces, Secrets and other Helm releases stay.
package uninstall

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Step needs no repository, and no controller to be alive.
type Step struct{}

// Edit leaves git as it is.
func (Step) Edit(context.Context, pipeline.View, *draft.Draft) error { return nil }

// Plan stops the controllers first, since one that sees its object deleted prunes
// what the object made. Each change removes only what no earlier one is found by,
// which lets a second run finish the job.
func (Step) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	cluster, err := view.OpenCluster()
	if err != nil {
		return nil, err
	}
	if err := cluster.RequireAdmin(ctx); err != nil {
		return nil, err
	}
	found, err := findInstallation(ctx, cluster)
	if err != nil {
		return nil, err
	}
	r := removal{cluster: cluster, installation: found}
	return plan.Sequence(r.planStop(), r.planReleases(), r.planKinds(), r.planParts()), nil
}

// removal plans the end of one installation.
type removal struct {
	installation
	cluster *kube.Client
}

func (r removal) planStop() plan.Plan {
	if len(r.programs) == 0 {
		return nil
	}
	return plan.Plan{{Title: "Stop the operator and the controllers", Writes: deletions(unowned(r.programs)), Apply: r.stop}}
}

// stop looks again until nothing is left: with its last breath the operator may
// restore a controller, or a controller the operator.
func (r removal) stop(ctx plan.WriteContext) error {
	for {
		programs, err := findPrograms(ctx, r.cluster)
		if err != nil || len(programs) == 0 {
			return err
		}
		if err := r.deleteAll(ctx, unowned(programs)); err != nil {
			return err
		}
		hint := "if its node is gone for good, delete it with `kubectl delete --force`; then run the command again"
		if err := r.awaitGone(ctx, programs, hint); err != nil {
			return err
		}
	}
}

// planReleases deletes those objects of Flux's own Helm releases that no other
// step knows, such as an Ingress, and then their history.
func (r removal) planReleases() plan.Plan {
	var changes plan.Plan
	for _, release := range r.releases {
		ref := release.storage
		changes = append(changes, &plan.Change{
			Title:  "Remove the Helm release " + ref.Name,
			Writes: append(deletions(release.extras), report.Change{Verb: report.Delete, Ref: ref}),
			Apply: func(ctx plan.WriteContext) error {
				if err := r.deleteAll(ctx, release.extras); err != nil {
					return err
				}
				return helm.New(r.cluster).Forget(ctx, ref.Name, ref.Namespace)
			},
		})
	}
	return changes
}

func (r removal) planKinds() plan.Plan {
	if len(r.crds) == 0 {
		return nil
	}
	return plan.Plan{{Title: "Remove Flux's objects and CRDs", Writes: deletions(slices.Concat(r.objects, r.crds)), Apply: r.removeKinds}}
}

// removeKinds reads the objects afresh, since the controllers ran on after the
// plan was made. Without its finalizers, an object goes with its CRD and takes
// nothing along.
func (r removal) removeKinds(ctx plan.WriteContext) error {
	crds, objects, err := findKinds(ctx, r.cluster)
	if err != nil {
		return err
	}
	held := slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return len(object.GetFinalizers()) == 0 })
	err = forEach(ctx, held, func(object *unstructured.Unstructured) error {
		err := r.cluster.MergePatch(ctx, object.GetAPIVersion(), kube.RefOf(object), map[string]any{"metadata": map[string]any{"finalizers": nil}})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := r.deleteAll(ctx, crds); err != nil {
		return err
	}
	return r.awaitGone(ctx, crds, "run the command again: it removes the finalizers that have been added since")
}

func (r removal) planParts() plan.Plan {
	if len(r.parts) == 0 {
		return nil
	}
	return plan.Plan{{
		Title:  "Remove Flux's accounts, Services and policies",
		Writes: deletions(r.parts),
		Apply:  func(ctx plan.WriteContext) error { return r.deleteAll(ctx, r.parts) },
	}}
}

func (r removal) deleteAll(ctx plan.WriteContext, objects []*unstructured.Unstructured) error {
	return forEach(ctx, objects, func(object *unstructured.Unstructured) error {
		if object.GetDeletionTimestamp() != nil {
			return nil
		}
		return r.cluster.Delete(ctx, object.GetAPIVersion(), kube.RefOf(object))
	})
}

// awaitGone returns when each object is gone, or another has taken its name.
func (r removal) awaitGone(ctx context.Context, objects []*unstructured.Unstructured, hint string) error {
	for _, object := range objects {
		ref := kube.RefOf(object)
		err := r.cluster.Await(ctx, object.GetAPIVersion(), ref, func(live *unstructured.Unstructured) (bool, error) {
			return live == nil || live.GetUID() != object.GetUID(), nil
		})
		if errors.Is(err, context.DeadlineExceeded) {
			return report.Errorf(report.Failed, "the time ran out, and %s is still there", ref).WithHint("%s", hint)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forEach works on a few objects at a time, which hides a slow disk's latency.
// After a failure nothing new starts, but the writes under way finish.
func forEach(ctx context.Context, objects []*unstructured.Unstructured, do func(*unstructured.Unstructured) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, object := range objects {
		group.Go(func() error {
			if err := failed.Err(); err != nil {
				return err
			}
			return do(object)
		})
	}
	return group.Wait()
}

// unowned drops the objects that the garbage collector deletes with their owner.
func unowned(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool {
		return object.GetKind() != flux.Deployment && len(object.GetOwnerReferences()) > 0
	})
}

func deletions(objects []*unstructured.Unstructured) []report.Change {
	return sets.Map(objects, func(object *unstructured.Unstructured) report.Change {
		return report.Change{Verb: report.Delete, Ref: kube.RefOf(object)}
	})
}
