package beforeflux

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/handover"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/precede"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// monitoring is promised to every chart, since some refuse to render their
// ServiceMonitors without it. They are left out until Flux has brought their CRDs.
var monitoring = schema.GroupVersionKind{Group: "monitoring.coreos.com", Version: "v1", Kind: "ServiceMonitor"}

func (p *planner) planReleases(ctx context.Context, parts []precede.Part) (plan.Plan, error) {
	var plans []plan.Plan
	var errs []error
	for _, part := range parts {
		changes, err := p.planRelease(ctx, part)
		plans, errs = append(plans, changes), append(errs, err)
	}
	return plan.Sequence(plans...), errors.Join(errs...)
}

func (p *planner) inspect(ctx context.Context, part precede.Part) (handover.Release, error) {
	release := p.Tree().Release(part.Object)
	title := "the release " + release.Name
	if strings.EqualFold(part.Plugin, release.Name) {
		title = part.Plugin
	}
	return handover.Inspect(ctx, p.Snapshot, title, release)
}

func (p *planner) planRelease(ctx context.Context, part precede.Part) (plan.Plan, error) {
	release, err := p.inspect(ctx, part)
	// A Flux that works installs it in its turn, after what it depends on.
	if err != nil || p.Live.Syncing() && len(p.offline) == 0 {
		return nil, err
	}
	return release.Plan(ctx, p.Snapshot, func() (plan.Plan, error) { return p.planInstall(ctx, part, release) })
}

func (p *planner) planInstall(ctx context.Context, part precede.Part, release handover.Release) (plan.Plan, error) {
	values, _ := p.Tree().Values(part.Object) // Pull reports a fault.
	content := []any{part.Object.Object, values}
	if release.Source != nil {
		content = append(content, release.Source.Object)
	}
	if err := checkIsComplete(p.Tree(), part.Object, content); err != nil {
		return nil, err
	}
	wanted, err := handover.Pull(ctx, p.Snapshot, release.Release)
	if err != nil {
		return nil, err
	}
	// A rehearsal lets no pod start until Flux runs.
	wanted.SkipHooks = p.rehearses() || nested.Bool(part.Unstructured, "spec", "install", "disableHooks")
	wanted.SkipCRDs = nested.Text(part.Unstructured, "spec", "install", "crds") == "Skip" || nested.Bool(part.Unstructured, "spec", "install", "skipCRDs")
	wanted.ComingKinds = append(slices.Clone(p.coming), monitoring)

	objects, err := helm.New(p.Cluster).Render(ctx, wanted)
	if err != nil {
		return nil, err
	}
	crds, err := wanted.CRDs()
	for _, object := range slices.Concat(crds, objects) {
		p.coming = append(p.coming, kube.KindsOf(object)...)
	}
	var leftOutErr error
	wanted.LeaveOut, leftOutErr = p.kindsToLeaveOut(part, release.Title, objects)
	return release.PlanRevision(p.Snapshot, wanted), errors.Join(err, leftOutErr)
}

// kindsToLeaveOut lists the kinds of a chart's objects that only Flux will bring.
// It adds those objects when it takes the release over.
func (p *planner) kindsToLeaveOut(part precede.Part, title string, objects []*unstructured.Unstructured) (kinds []schema.GroupVersionKind, _ error) {
	var names []string
	for _, object := range objects {
		switch known, err := p.knowsKind(object); {
		case err != nil:
			return nil, err
		case known:
		case precede.PluginNeeds(object.GroupVersionKind()):
			return nil, report.Errorf(report.Refused, "%s does nothing without its %s, and nothing before it brings that kind", cmp.Or(part.Plugin, title), object.GetKind()).
				WithHint("give its CRD, or the HelmRelease that has it, the annotation %s: \"true\"", precede.Annotation)
		default:
			kinds, names = sets.Add(kinds, object.GroupVersionKind()), sets.Add(names, object.GetKind())
		}
	}
	if len(kinds) > 0 {
		p.Say(report.Info, "%s goes in without its objects of the kind %s, which the cluster does not have yet; Flux adds them", title, strings.Join(names, ", "))
	}
	return kinds, nil
}
