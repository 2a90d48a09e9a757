package pipeline

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// checkTree runs the rules of `check` on the tree as it will be. Only what stops
// the root, or an upgrade that would strand objects, refuses the run: half a
// cluster is better than none. refused are findings that have been reported.
func (r *runner) checkTree(ctx context.Context, cluster *kube.Client, changes plan.Plan, refused []report.Finding) error {
	before, after := r.repository.Before(), r.repository.Tree()
	if !after.DefinesFlux() && len(after.Root.Problems) == 0 {
		return nil
	}
	options := check.Options{HaveKey: !r.repository.Keys.Empty()}
	if cluster != nil {
		options.Kubernetes, options.Exists = cluster.Version(), willExist(ctx, cluster, changes)
		options.Serves = func(apiVersion, kind string) bool {
			served, _ := cluster.Serves(apiVersion, kind) // What cannot be asked counts as missing.
			return served || slices.ContainsFunc(r.repository.seeds, func(seed *tree.Object) bool {
				return slices.Contains(kube.KindsOf(seed.Unstructured), schema.FromAPIVersionAndKind(apiVersion, kind))
			})
		}
	}
	// The step that judges the keys knows more of them.
	r.findings = sets.Where(check.Run(after, options), func(f check.Finding) bool { return f.Rule != check.RuleWrongKey })
	upgrading := before.DefinesFlux() && after.FluxVersion() != before.FluxVersion()

	var blocking, others []check.Finding
	for _, finding := range r.findings {
		switch {
		case slices.Contains(refused, finding.Finding):
		case finding.Severity == report.SeverityError && (finding.BlocksRoot || upgrading && finding.FluxAPI):
			blocking = append(blocking, finding)
		case finding.Severity == report.SeverityNote:
			r.Say(report.Debug, "%s: %s", finding.File, finding.Message)
		case !slices.Contains(r.sent, finding.Finding):
			others, r.sent = append(others, finding), append(r.sent, finding.Finding)
		}
	}
	for _, finding := range check.ByCause(others) {
		r.Send(finding)
	}
	var refusals []error
	for _, finding := range check.ByCause(blocking) {
		refusals = append(refusals, finding.AsError(report.Refused))
	}
	return errors.Join(refusals...)
}

// willExist counts what the cluster has, and what this run is about to create.
func willExist(ctx context.Context, cluster *kube.Client, changes plan.Plan) func(report.Ref) bool {
	known := map[report.Ref]bool{}
	for _, write := range changes.Writes() {
		known[write.Ref] = true
	}
	return func(ref report.Ref) bool {
		if _, asked := known[ref]; !asked {
			known[ref], _ = cluster.Has(ctx, ref) // What cannot be asked counts as missing.
		}
		return known[ref]
	}
}
