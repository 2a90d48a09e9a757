package bootstrap

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// DownOptions are the options of Down.
type DownOptions struct {
	RunOptions
	Cluster ClusterOptions
	// Confirm is called before the first write, with a description of the
	// cluster. An error from it ends the command. If it is nil, nobody is asked.
	Confirm func(ctx context.Context, cluster string, changes []Change) error
}

// Down removes Flux and its operator, however they were installed. Workloads,
// Namespaces, Secrets, other Helm releases and git stay, and Up adopts them
// again. It needs no controller to be alive, and carries on where an earlier
// run stopped.
func Down(ctx context.Context, opts DownOptions) (Result, error) {
	run := newRun(opts.RunOptions)
	run.confirm = opts.Confirm
	defer run.release()
	ctx, cancel := context.WithTimeout(ctx, opts.timeout())
	defer cancel()
	err := takeDown(ctx, opts, run)
	run.result.Ready = err == nil && !opts.DryRun
	return run.finish(ctx, err)
}

func takeDown(ctx context.Context, opts DownOptions, run *run) error {
	cluster, err := opts.Cluster.connect(ctx, opts.Events)
	if err != nil {
		return err
	}
	if err := cluster.RequireAdmin(ctx); err != nil {
		return err
	}
	found, err := findInstallation(ctx, cluster)
	if err != nil {
		return err
	}
	// A controller that sees its object deleted prunes what the object made, so
	// nothing goes until all have stopped. Each step removes only what no
	// earlier step is found by, which lets a second run finish the job.
	d := down{cluster: cluster, installation: found}
	changes := plan.Sequence(d.planStop(), d.planReleases(), d.planKinds(), d.planParts())
	return run.apply(ctx, cluster, changes, nil)
}

// down plans the removal of one installation.
type down struct {
	installation
	cluster *kube.Client
}

func (d down) planStop() plan.Plan {
	if len(d.programs) == 0 {
		return nil
	}
	return plan.Plan{{Title: "Stop the operator and the controllers", Writes: deletions(unowned(d.programs)), Apply: d.stop}}
}

// stop looks again until nothing is left: with its last breath the operator may
// restore a controller, or a controller the operator.
func (d down) stop(ctx context.Context) error {
	for {
		programs, err := findPrograms(ctx, d.cluster)
		if err != nil || len(programs) == 0 {
			return err
		}
		if err := d.deleteAll(ctx, unowned(programs)); err != nil {
			return err
		}
		hint := "if its node is gone for good, delete it with `kubectl delete --force`; then run this again"
		if err := d.awaitGone(ctx, programs, hint); err != nil {
			return err
		}
	}
}

// planReleases deletes those objects of Flux's own Helm releases that no other
// step knows, such as an Ingress, and then their history.
func (d down) planReleases() plan.Plan {
	var changes plan.Plan
	for _, release := range d.releases {
		ref := release.storage
		changes = append(changes, &plan.Change{
			Title:  "Remove the Helm release " + ref.Name,
			Writes: append(deletions(release.extras), Change{Verb: report.Delete, Ref: ref}),
			Apply: func(ctx context.Context) error {
				if err := d.deleteAll(ctx, release.extras); err != nil {
					return err
				}
				return helm.New(d.cluster).Forget(ctx, ref.Name, ref.Namespace)
			},
		})
	}
	return changes
}

func (d down) planKinds() plan.Plan {
	if len(d.crds) == 0 {
		return nil
	}
	return plan.Plan{{Title: "Remove Flux's objects and CRDs", Writes: deletions(slices.Concat(d.objects, d.crds)), Apply: d.removeKinds}}
}

// removeKinds reads the objects afresh, since the controllers ran on after the
// plan was made. Without its finalizers, an object goes with its CRD and takes
// nothing along.
func (d down) removeKinds(ctx context.Context) error {
	crds, objects, err := findKinds(ctx, d.cluster)
	if err != nil {
		return err
	}
	held := slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return len(object.GetFinalizers()) == 0 })
	err = forEach(ctx, held, func(ctx context.Context, object *unstructured.Unstructured) error {
		err := d.cluster.MergePatch(ctx, object.GetAPIVersion(), kube.RefOf(object), map[string]any{"metadata": map[string]any{"finalizers": nil}})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := d.deleteAll(ctx, crds); err != nil {
		return err
	}
	return d.awaitGone(ctx, crds, "run this again: it removes the finalizers that have been added since")
}

func (d down) planParts() plan.Plan {
	if len(d.parts) == 0 {
		return nil
	}
	return plan.Plan{{
		Title:  "Remove Flux's accounts, Services and policies",
		Writes: deletions(d.parts),
		Apply:  func(ctx context.Context) error { return d.deleteAll(ctx, d.parts) },
	}}
}

func (d down) deleteAll(ctx context.Context, objects []*unstructured.Unstructured) error {
	return forEach(ctx, objects, func(ctx context.Context, object *unstructured.Unstructured) error {
		if object.GetDeletionTimestamp() != nil {
			return nil
		}
		return d.cluster.Delete(ctx, object.GetAPIVersion(), kube.RefOf(object))
	})
}

// awaitGone returns when each object is gone, or another has taken its name.
func (d down) awaitGone(ctx context.Context, objects []*unstructured.Unstructured, hint string) error {
	for _, object := range objects {
		ref := kube.RefOf(object)
		err := d.cluster.Await(ctx, object.GetAPIVersion(), ref, func(live *unstructured.Unstructured) (bool, error) {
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
func forEach(ctx context.Context, objects []*unstructured.Unstructured, do func(context.Context, *unstructured.Unstructured) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, object := range objects {
		group.Go(func() error {
			if err := failed.Err(); err != nil {
				return err
			}
			return do(ctx, object)
		})
	}
	return group.Wait()
}

// unowned drops the objects that the garbage collector deletes with their owner.
func unowned(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool {
		return object.GetKind() != kindDeployment && len(object.GetOwnerReferences()) > 0
	})
}

func deletions(objects []*unstructured.Unstructured) []Change {
	var changes []Change
	for _, object := range objects {
		changes = append(changes, Change{Verb: report.Delete, Ref: kube.RefOf(object)})
	}
	return changes
}
