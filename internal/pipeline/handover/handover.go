// Package handover installs a HelmRelease of git that has to run before
// helm-controller can. It installs the chart as that controller would, so Flux
// takes the release over and restarts nothing. Start at Plan.
package handover

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Release is a release of git, and what the cluster has of it.
type Release struct {
	tree.Release
	// Title is what messages call it, such as "the Flux Operator".
	Title string
	// State is nil if the release is not installed.
	State *helm.State
	// FluxOwns says that helm-controller has taken it over, or is about to.
	FluxOwns bool
}

// Inspect reads a release's history, and its HelmRelease in the cluster.
func Inspect(ctx context.Context, s *pipeline.Snapshot, title string, inGit tree.Release) (Release, error) {
	r := Release{Release: inGit, Title: title}
	var owner *unstructured.Unstructured
	err := parallel.All(
		func() (err error) {
			r.State, err = helm.New(s.Cluster).Inspect(ctx, r.Name, r.StorageNamespace)
			return err
		},
		func() (err error) {
			owner, err = s.Cluster.Get(ctx, flux.HelmAPI, r.Object.Ref())
			return err
		},
	)
	if r.State != nil && r.State.Status == helm.Uninstalled {
		r.State = nil
	}
	r.FluxOwns = len(nested.Maps(owner, "status", "history")) > 0 || owner != nil && s.Live.Has("helm-controller")
	return r, err
}

// Plan calls install if the release needs a new revision, and otherwise restores
// what has been deleted of it. Once Flux owns it, no revision is written: Flux
// would only undo it.
func (r Release) Plan(ctx context.Context, s *pipeline.Snapshot, install func() (plan.Plan, error)) (plan.Plan, error) {
	switch {
	case r.State == nil:
		return install()
	case r.FluxOwns:
		s.Say(report.Info, "Flux manages %s, at %s, through %s", r.Title, r.State.ChartVersion, r.Object.Ref())
	case r.State.Status != helm.Deployed || r.differsFrom(s.Tree()):
		return install()
	}
	return r.planRestore(ctx, s.Cluster)
}

func (r Release) differsFrom(t *tree.Tree) bool {
	values, err := t.Values(r.Object)
	if len(r.ValuesFiles) > 0 { // Pull has laid git's values over theirs.
		values = tree.MergeValues(r.State.Values, values)
	}
	hasVersion := r.SourceRef.Kind != flux.GitRepository // Flux ignores that of a chart in git.
	return err == nil && (!sameValues(values, r.State.Values) || hasVersion && versions.Differs(r.Version, r.State.ChartVersion))
}

func sameValues(a, b map[string]any) bool {
	textA, errA := json.Marshal(a)
	textB, errB := json.Marshal(b)
	return len(a)+len(b) == 0 || errA == nil && errB == nil && string(textA) == string(textB)
}

// PlanRevision installs what Pull has gathered, or upgrades to it.
func (r Release) PlanRevision(s *pipeline.Snapshot, wanted helm.Release) plan.Plan {
	write := report.Change{Verb: report.Create, Ref: report.Ref{Kind: "Release", Namespace: r.TargetNamespace, Name: r.Name}}
	write.Diff = fmt.Sprintf("+chart: %s %s\n", wanted.Chart.Name(), wanted.Chart.Version())
	if r.State != nil {
		write.Verb, write.Diff = report.Update, fmt.Sprintf("-chart: %s %s (%s)\n%s", wanted.Chart.Name(), r.State.ChartVersion, r.State.Status, write.Diff)
		if r.State.Status == helm.Pending {
			s.Say(report.Info, "an earlier install of %s was cut short; its abandoned revision will be cleared", r.Title)
		}
	}
	return plan.Plan{{
		Title:  "Install " + r.Title,
		Writes: []report.Change{write},
		Apply:  func(ctx plan.WriteContext) error { return helm.New(s.Cluster).Install(ctx, wanted) },
	}}
}

// planRestore creates the objects of the release that someone has deleted.
func (r Release) planRestore(ctx context.Context, cluster *kube.Client) (plan.Plan, error) {
	present, err := cluster.GetAll(ctx, r.State.Objects)
	if err != nil {
		return nil, err
	}
	restore := &plan.Change{Title: "Restore " + r.Title}
	var missing []*unstructured.Unstructured
	for i, object := range r.State.Objects {
		if present[i] == nil {
			missing = append(missing, object)
			restore.Writes = append(restore.Writes, report.Change{Verb: report.Create, Ref: kube.RefOf(object)})
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	restore.Apply = func(ctx plan.WriteContext) error { return helm.New(cluster).Restore(ctx, r.State, missing) }
	return plan.Plan{restore}, nil
}
