package install

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// planInstanceRepair wakes the operator when a part of Flux has been deleted. It
// would notice by itself only at its next turn, which is an hour away.
func planInstanceRepair(s *pipeline.Snapshot) (plan.Plan, error) {
	instance := s.Live.Instance
	if !kube.IsReady(instance) || instance.GetAnnotations()[flux.OperatorGroup+"/reconcile"] == "disabled" {
		return nil, nil
	}
	whole := s.Tree().HasOwnRoot() || s.Live.Root != nil && s.Live.Source != nil
	for _, component := range nested.Maps(instance, "status", "components") {
		whole = whole && s.Live.Has(nested.Text(component, "name"))
	}
	served, err := s.Cluster.Resources()
	for _, entry := range nested.Maps(instance, "status", "inventory", "entries") {
		if crd, found := strings.CutSuffix(nested.Text(entry, "id"), "_apiextensions.k8s.io_"+flux.CRD); found {
			whole = whole && served[strings.TrimPrefix(crd, "_")]
		}
	}
	if whole || err != nil {
		return nil, err
	}
	return planReconcile(s.Cluster, "Ask the operator to restore Flux", instance), nil
}

// planReleaseRepair has Flux clear a revision of the operator that someone's
// helm command left pending or failed while the HelmRelease still says Ready.
func planReleaseRepair(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	release, found := s.Tree().FindRelease(flux.Operator)
	if !found {
		return nil, nil
	}
	owner, err := s.Cluster.Get(ctx, flux.HelmAPI, release.Object.Ref())
	if err != nil || !kube.IsReady(owner) {
		return nil, err
	}
	state, err := helm.New(s.Cluster).Inspect(ctx, release.Name, release.StorageNamespace)
	if err != nil || state == nil || state.Status != helm.Pending && state.Status != helm.Failed {
		return nil, err
	}
	s.Say(report.Info, "an earlier operation on the operator's release was cut short or failed; Flux will clear it")
	return planReconcile(s.Cluster, "Ask Flux to mend the operator's release", owner), nil
}

// planReconcile asks a controller to look at an object again, as `flux reconcile`
// does, and waits until it has, so that an old Ready is not taken for a new one.
func planReconcile(cluster *kube.Client, title string, object *unstructured.Unstructured) plan.Plan {
	ref := kube.RefOf(object)
	return change.One(title, report.Update, ref, func(ctx plan.WriteContext) error {
		token := time.Now().Format(time.RFC3339Nano)
		annotations := map[string]string{"reconcile.fluxcd.io/requestedAt": token}
		if ref.Kind == flux.HelmRelease {
			annotations["reconcile.fluxcd.io/resetAt"] = token
		}
		if err := cluster.MergePatch(ctx, object.GetAPIVersion(), ref, kube.Annotations(annotations)); err != nil {
			return err
		}
		return cluster.Await(ctx, object.GetAPIVersion(), ref, func(present *unstructured.Unstructured) (bool, error) {
			return !kube.IsReady(present) || nested.Text(present, "status", "lastHandledReconcileAt") == token, nil
		})
	})
}

// planScaleUp undoes a scale of the operator to zero. The chart sets no replicas,
// so neither an upgrade nor drift detection would.
func planScaleUp(s *pipeline.Snapshot) plan.Plan {
	operator := s.Live.Operator()
	if operator == nil || s.Live.Has(operator.GetName()) || s.Tree().Instance == nil {
		return nil
	}
	return change.Patch(s.Cluster, "Start the Flux Operator", operator, map[string]any{"spec": map[string]any{"replicas": 1}})
}
