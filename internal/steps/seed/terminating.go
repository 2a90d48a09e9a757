package seed

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// finalizerGrace is how long a living controller gets to finish a deletion by itself.
const finalizerGrace = 5 * time.Second

// planEndOfDeletions waits for a deletion that is under way, since nothing can
// be created in its place until it ends.
func planEndOfDeletions(s *pipeline.Snapshot, objects ...*unstructured.Unstructured) plan.Plan {
	var changes plan.Plan
	for _, object := range objects {
		if object == nil || object.GetDeletionTimestamp() == nil {
			continue
		}
		ref := kube.RefOf(object)
		changes = append(changes, change.One("Wait for "+ref.String()+" to finish terminating", report.Delete, ref, func(ctx plan.WriteContext) error {
			return waitUntilDeleted(ctx, s.Cluster, object)
		})...)
	}
	if len(changes) > 0 && s.DryRun {
		s.Say(report.Info, "the rest of the plan depends on what is left when this deletion ends")
	}
	return changes.In(plan.Clearing)
}

func waitUntilDeleted(ctx plan.WriteContext, cluster *kube.Client, object *unstructured.Unstructured) error {
	ref, last := kube.RefOf(object), object
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, finalizerGrace)
		err := cluster.Await(round, object.GetAPIVersion(), ref, func(present *unstructured.Unstructured) (bool, error) {
			if present == nil || present.GetUID() != object.GetUID() {
				return true, nil
			}
			last = present
			return false, nil
		})
		timedOut := round.Err() != nil
		cancel()
		if err == nil || !timedOut {
			return err
		}
		if err := releaseOrphanedFinalizers(ctx, cluster, object); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}

	stuck := report.Errorf(report.Failed, "%s is still terminating", ref).
		WithHint("remove the finalizers that hold it, or start the controller that they wait for; then run the command again")
	for _, condition := range nested.Maps(last, "status", "conditions") {
		if nested.Text(condition, "status") == "True" {
			stuck = stuck.WithDetails(nested.Text(condition, "message"))
		}
	}
	return stuck
}

// releaseOrphanedFinalizers lets go of the objects of Flux that wait for a
// controller which is gone. Skipping a finalizer only ever keeps workloads.
func releaseOrphanedFinalizers(ctx plan.WriteContext, cluster *kube.Client, terminating *unstructured.Unstructured) error {
	present, err := live.Read(ctx, cluster)
	if err != nil {
		return err
	}
	namespace := terminating.GetNamespace()
	if terminating.GetKind() == flux.Namespace {
		namespace = terminating.GetName()
	}
	crds, err := cluster.List(ctx, kube.CRDVersion, flux.CRD, "")
	if err != nil {
		return err
	}
	for _, crd := range crds {
		controller, found := flux.ControllerOf[nested.Text(crd, "spec", "group")]
		if !found || present.Has(controller) {
			continue
		}
		apiVersion, kind := kube.KindOf(crd)
		objects, err := cluster.List(ctx, apiVersion, kind, namespace)
		if err != nil {
			return err
		}
		for _, object := range objects {
			others := slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return strings.Contains(name, "fluxcd.") })
			if object.GetDeletionTimestamp() == nil || len(others) == len(object.GetFinalizers()) {
				continue
			}
			if err := cluster.MergePatch(ctx, apiVersion, kube.RefOf(object), map[string]any{"metadata": map[string]any{"finalizers": others}}); err != nil {
				return err
			}
		}
	}
	return nil
}
