package install

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/handover"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/precede"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ComingKinds lists the kinds whose CRDs go in before the operator does.
type ComingKinds func(context.Context, *pipeline.Snapshot) []schema.GroupVersionKind

// StartOperator installs the operator as git defines it, or mends what is left of it.
func (w Wanted) StartOperator(coming ...ComingKinds) pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (install plan.Plan, err error) {
		if release, found := s.Tree().FindRelease(flux.Operator); found {
			install, err = w.planRelease(ctx, s, "the Flux Operator", release, coming...)
		} else {
			install, err = planObjects(ctx, s, "Install the Flux Operator", operatorManifests(s.Tree())...)
		}
		return plan.Sequence(planScaleUp(s), install), err
	}}
}

// planRelease brings up the release of the operator, or that of its instance.
func (w Wanted) planRelease(ctx context.Context, s *pipeline.Snapshot, title string, inGit tree.Release, coming ...ComingKinds) (plan.Plan, error) {
	release, err := handover.Inspect(ctx, s, title, inGit)
	if err != nil {
		return nil, err
	}
	return release.Plan(ctx, s, func() (plan.Plan, error) {
		wanted, err := handover.Pull(ctx, s, inGit)
		if err != nil {
			return nil, err
		}
		// The only hook of these charts waits for Flux, which the last step does better.
		wanted.SkipHooks = true
		for _, kinds := range coming {
			wanted.ComingKinds = append(wanted.ComingKinds, kinds(ctx, s)...)
		}
		objects, err := helm.New(s.Cluster).Render(ctx, wanted)
		if err != nil {
			return nil, err
		}
		return release.PlanRevision(s, wanted), errors.Join(w.checkIsNoDowngrade(s, release, wanted.Chart),
			checkBringsInstanceKind(s.Cluster, release, objects, wanted.ComingKinds), checkKindsAreServed(s.Cluster, release, objects, wanted.ComingKinds))
	})
}

func (w Wanted) checkIsNoDowngrade(s *pipeline.Snapshot, release handover.Release, chart *helm.Chart) error {
	installed := s.Live.OperatorVersion()
	if release.State != nil {
		installed = cmp.Or(release.State.ChartVersion, installed)
	}
	if chart.Name() != flux.Operator || !versions.Less(chart.Version(), installed) || w.operator.Version != "" {
		return nil
	}
	return report.Errorf(report.Refused, "this would downgrade %s from %s to %s", release.Title, installed, chart.Version()).
		WithHint("say which to run with --operator-version, and add --update if git is to change")
}

// checkBringsInstanceKind refuses a chart that would leave the cluster with no
// kind FluxInstance, as one at a mistyped address does.
func checkBringsInstanceKind(cluster *kube.Client, release handover.Release, objects []*unstructured.Unstructured, coming []schema.GroupVersionKind) error {
	served, err := cluster.Serves(flux.OperatorAPI, flux.Instance)
	if err != nil || served || slices.Contains(coming, schema.FromAPIVersionAndKind(flux.OperatorAPI, flux.Instance)) || slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
		return object.GetName() == flux.InstanceCRD || object.GetKind() == flux.Instance
	}) {
		return err
	}
	return report.Errorf(report.Refused, "the chart %s does not install %s with its CRDs", release.Chart, release.Title).
		WithHint("check the chart's address; if git sets installCRDs to false, apply the operator's CRDs first")
}

// checkKindsAreServed refuses a chart that needs a kind which only the tree would bring.
func checkKindsAreServed(cluster *kube.Client, release handover.Release, objects []*unstructured.Unstructured, coming []schema.GroupVersionKind) error {
	var lacking []string
	for _, object := range objects {
		kind := object.GroupVersionKind()
		served, err := cluster.Serves(object.GetAPIVersion(), kind.Kind)
		if err != nil {
			return err
		}
		if !served && kind.Group != flux.OperatorGroup && !slices.Contains(coming, kind) {
			lacking = sets.Add(lacking, kind.Kind+" ("+object.GetAPIVersion()+")")
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return report.Errorf(report.Refused, "with git's values, the chart of %s needs a kind that the cluster does not serve", release.Title).
		WithDetails(lacking...).
		WithHint("commit its CRD (for monitoring.coreos.com, the chart prometheus-operator-crds) with the annotation %s: \"true\", or turn it off in %s",
			precede.Annotation, release.Object.File)
}
