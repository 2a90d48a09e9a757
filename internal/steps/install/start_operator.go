package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// StartOperator installs the operator as git defines it, or mends what is left of it.
func (w Wanted) StartOperator() pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (install plan.Plan, err error) {
		if release, found := s.Tree().FindRelease(flux.Operator); found {
			install, err = w.planRelease(ctx, s, "the Flux Operator", release)
		} else {
			install, err = planObjects(ctx, s, "Install the Flux Operator", operatorManifests(s.Tree())...)
		}
		return plan.Sequence(planScaleUp(s), install), err
	}}
}

// planRelease brings up a release that has to run before helm-controller can.
// Once Flux owns it, no revision is written: Flux would only undo it.
func (w Wanted) planRelease(ctx context.Context, s *pipeline.Snapshot, name string, release tree.Release) (plan.Plan, error) {
	var state *helm.State
	var owner *unstructured.Unstructured
	if err := parallel.All(
		func() (err error) {
			state, err = helm.New(s.Cluster).Inspect(ctx, release.Name, release.StorageNamespace)
			return err
		},
		func() (err error) {
			owner, err = s.Cluster.Get(ctx, flux.HelmAPI, release.Object.Ref())
			return err
		},
	); err != nil {
		return nil, err
	}

	if state == nil || state.Status == helm.Uninstalled {
		return w.planInstall(ctx, s, name, release, nil)
	}
	if len(nested.Maps(owner, "status", "history")) > 0 || owner != nil && s.Live.Has("helm-controller") {
		s.Say(report.Info, "Flux manages %s, at %s, through %s", name, state.ChartVersion, release.Object.Ref())
		return planRestore(ctx, s.Cluster, name, state)
	}
	if state.Status == helm.Deployed {
		values, err := s.Tree().Values(release.Object)
		if err != nil || sameValues(values, state.Values) && !versionDiffers(release.Version, state.ChartVersion) {
			return planRestore(ctx, s.Cluster, name, state)
		}
	}
	return w.planInstall(ctx, s, name, release, state)
}

func sameValues(a, b map[string]any) bool {
	textA, errA := json.Marshal(a)
	textB, errB := json.Marshal(b)
	return len(a)+len(b) == 0 || errA == nil && errB == nil && string(textA) == string(textB)
}

// versionDiffers is false for a range, which Flux settles at the hand-over.
func versionDiffers(wanted, installed string) bool {
	return versions.Exact(wanted) != nil && !versions.Equal(wanted, installed)
}

// planInstall installs a release, or upgrades it from state.
func (w Wanted) planInstall(ctx context.Context, s *pipeline.Snapshot, name string, release tree.Release, state *helm.State) (plan.Plan, error) {
	wanted, err := pullRelease(ctx, s, release)
	if err != nil {
		return nil, err
	}
	objects, err := helm.New(s.Cluster).Render(ctx, wanted)
	if err != nil {
		return nil, err
	}

	version, installed := wanted.Chart.Version(), s.Live.OperatorVersion()
	write := report.Change{Verb: report.Create, Ref: report.Ref{Kind: "Release", Namespace: release.TargetNamespace, Name: release.Name}}
	write.Diff = fmt.Sprintf("+chart: %s %s\n", wanted.Chart.Name(), version)
	if state != nil {
		installed = cmp.Or(state.ChartVersion, installed)
		write.Verb, write.Diff = report.Update, fmt.Sprintf("-chart: %s %s (%s)\n%s", wanted.Chart.Name(), state.ChartVersion, state.Status, write.Diff)
		if state.Status == helm.Pending {
			s.Say(report.Info, "an earlier install of %s was cut short; its abandoned revision will be cleared", name)
		}
	}
	if wanted.Chart.Name() == flux.Operator && versions.Less(version, installed) && w.operator.Version == "" {
		err = report.Errorf(report.Refused, "this would downgrade %s from %s to %s", name, installed, version).
			WithHint("say which to run with --operator-version, and add --update if git is to change")
	}
	return plan.Plan{{
		Title:  "Install " + name,
		Writes: []report.Change{write},
		Apply:  func(ctx plan.WriteContext) error { return helm.New(s.Cluster).Install(ctx, wanted) },
	}}, errors.Join(err, checkBringsInstanceKind(s.Cluster, name, release, objects), checkKindsAreServed(s.Cluster, name, release, objects))
}

// checkBringsInstanceKind refuses a chart that would leave the cluster with no
// kind FluxInstance, as one at a mistyped address does.
func checkBringsInstanceKind(cluster *kube.Client, name string, release tree.Release, objects []*unstructured.Unstructured) error {
	served, err := cluster.Serves(flux.OperatorAPI, flux.Instance)
	if err != nil || served || slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
		return object.GetName() == flux.InstanceCRD || object.GetKind() == flux.Instance
	}) {
		return err
	}
	return report.Errorf(report.Refused, "the chart %s does not install %s with its CRDs", release.Chart, name).
		WithHint("check the chart's address; if git sets installCRDs to false, apply the operator's CRDs first")
}

// checkKindsAreServed refuses a chart that needs a kind which only the tree would bring.
func checkKindsAreServed(cluster *kube.Client, name string, release tree.Release, objects []*unstructured.Unstructured) error {
	var lacking []string
	for _, object := range objects {
		kind := object.GroupVersionKind()
		served, err := cluster.Serves(object.GetAPIVersion(), kind.Kind)
		if err != nil {
			return err
		}
		if !served && kind.Group != flux.OperatorGroup {
			lacking = sets.Add(lacking, kind.Kind+" ("+object.GetAPIVersion()+")")
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return report.Errorf(report.Refused, "with git's values, the chart of %s needs a kind that the cluster does not serve", name).
		WithDetails(lacking...).
		WithHint("install its CRD first (for monitoring.coreos.com, the chart prometheus-operator-crds), or turn it off in %s", release.Object.File)
}
