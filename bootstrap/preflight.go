package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// checkTree runs the rules of `check` on the tree as it will be. Only what stops
// the root, or an upgrade that would strand objects, refuses the run: half a
// cluster is better than none.
func (u *up) checkTree(ctx context.Context, changes plan.Plan) error {
	t := u.draft.Tree()
	if !definesFlux(t) && len(t.Root.Problems) == 0 || u.clearing {
		return nil
	}
	u.findings = check.Run(t, check.Options{
		Kubernetes: u.cluster.Version(),
		HaveKey:    !u.keys.Empty(),
		Exists:     u.willExist(ctx, changes),
		Serves: func(apiVersion, kind string) bool {
			served, _ := u.cluster.Serves(apiVersion, kind) // What cannot be asked counts as missing.
			return served
		},
	})
	// guardCiphertext has judged the keys, and knows more of them.
	u.findings = slices.DeleteFunc(u.findings, func(f check.Finding) bool { return f.Rule == check.RuleWrongKey })
	upgrading := definesFlux(u.draft.Before()) && fluxVersion(t) != fluxVersion(u.draft.Before())

	var refusals []error
	for _, finding := range u.findings {
		switch {
		case slices.Contains(u.refusedFindings, finding.Finding):
		case finding.Severity == report.SeverityError && (finding.BlocksRoot || upgrading && finding.FluxAPI):
			refusals = append(refusals, refusalFor(finding.Finding))
		case finding.Severity == report.SeverityNote:
			u.say(report.Debug, "%s: %s", finding.File, finding.Message)
		default:
			u.events.Send(finding.Finding)
		}
	}
	return errors.Join(refusals...)
}

func refusalFor(finding report.Finding) error { return problemFor(report.Refused, finding) }

func problemFor(code report.Code, finding report.Finding) error {
	place := finding.File
	if finding.Line > 0 {
		place = fmt.Sprintf("%s:%d", place, finding.Line)
	}
	return report.Errorf(code, "%s (%s)", strings.TrimPrefix(place+": "+finding.Message, ": "), finding.Rule).WithHint("%s", finding.Fix)
}

// willExist counts what the cluster has, and what this run is about to create.
func (u *up) willExist(ctx context.Context, changes plan.Plan) func(report.Ref) bool {
	known := map[report.Ref]bool{}
	for _, write := range changes.Writes() {
		known[write.Ref] = true
	}
	return func(ref report.Ref) bool {
		if _, asked := known[ref]; !asked {
			known[ref], _ = u.cluster.Has(ctx, ref) // What cannot be asked counts as missing.
		}
		return known[ref]
	}
}
