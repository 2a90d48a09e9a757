package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// finalizerGrace is how long a living controller gets to finish a deletion by itself.
const finalizerGrace = 5 * time.Second

// planRemains sees out a deletion that is under way, since nothing can be
// created in its place until it ends. Up then looks at the cluster afresh.
func (u *up) planRemains(ctx context.Context) (plan.Plan, error) {
	candidates := []*unstructured.Unstructured{newObject("apiextensions.k8s.io/v1", report.Ref{Kind: kindCRD, Name: instanceCRD})}
	for _, name := range u.namespaces() {
		candidates = append(candidates, newObject("v1", report.Ref{Kind: kindNamespace, Name: name}))
	}
	live, err := getAll(ctx, u.cluster, candidates)
	if err != nil {
		return nil, err
	}
	var changes plan.Plan
	for _, object := range append(live, u.live.instance) {
		if object == nil || object.GetDeletionTimestamp() == nil {
			continue
		}
		ref := kube.RefOf(object)
		changes = append(changes, &plan.Change{
			Title:  "Wait for " + ref.String() + " to finish terminating",
			Writes: []Change{{Verb: report.Delete, Ref: ref}},
			Apply:  func(ctx context.Context) error { return u.seeOut(ctx, object) },
		})
	}
	if len(changes) > 0 && u.opts.DryRun {
		u.say(report.Info, "the rest of the plan depends on what is left when this deletion ends")
	}
	return changes, nil
}

func (u *up) seeOut(ctx context.Context, object *unstructured.Unstructured) error {
	ref, last := kube.RefOf(object), object
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, finalizerGrace)
		err := u.cluster.Await(round, object.GetAPIVersion(), ref, func(live *unstructured.Unstructured) (bool, error) {
			if live == nil || live.GetUID() != object.GetUID() {
				return true, nil
			}
			last = live
			return false, nil
		})
		cancel()
		if err == nil || round.Err() == nil {
			return err
		}
		if err := u.releaseOrphanedFinalizers(ctx, object); err != nil && ctx.Err() == nil {
			return err
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	stuck := report.Errorf(report.Failed, "%s is still terminating", ref).
		WithHint("remove the finalizers that hold it, or start the controller that they wait for; then run this again")
	for _, condition := range entries(last, "status", "conditions") {
		if text(condition, "status") == "True" {
			stuck = stuck.WithDetails(text(condition, "message"))
		}
	}
	return stuck
}

// releaseOrphanedFinalizers lets go of the objects of Flux that wait for a
// controller which is gone. Skipping a finalizer only ever keeps workloads.
func (u *up) releaseOrphanedFinalizers(ctx context.Context, terminating *unstructured.Unstructured) error {
	live, err := readLiveFlux(ctx, u.cluster)
	if err != nil {
		return err
	}
	namespace := terminating.GetNamespace()
	if terminating.GetKind() == kindNamespace {
		namespace = terminating.GetName()
	}
	crds, err := u.cluster.List(ctx, "apiextensions.k8s.io/v1", kindCRD, "")
	if err != nil {
		return err
	}
	for _, crd := range crds {
		controller, found := controllerOf[text(&crd, "spec", "group")]
		if !found || live.has(controller) {
			continue
		}
		apiVersion, kind := kube.KindOf(&crd)
		objects, err := u.cluster.List(ctx, apiVersion, kind, namespace)
		if err != nil {
			return err
		}
		for _, object := range objects {
			others := slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return strings.Contains(name, "fluxcd.") })
			if object.GetDeletionTimestamp() == nil || len(others) == len(object.GetFinalizers()) {
				continue
			}
			if err := u.cluster.MergePatch(ctx, apiVersion, kube.RefOf(&object), map[string]any{"metadata": map[string]any{"finalizers": others}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// controllerOf names the Deployment that removes the finalizers of an API group.
var controllerOf = map[string]string{
	"fluxcd.controlplane.io":         operatorName,
	"source.toolkit.fluxcd.io":       "source-controller",
	"source.extensions.fluxcd.io":    "source-watcher",
	"kustomize.toolkit.fluxcd.io":    "kustomize-controller",
	"helm.toolkit.fluxcd.io":         "helm-controller",
	"notification.toolkit.fluxcd.io": "notification-controller",
	"image.toolkit.fluxcd.io":        "image-reflector-controller",
}
