// Package preflight refuses a run that is pointed at the wrong cluster, or at
// one on which it could not succeed.
package preflight

import (
	"cmp"
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// SameTarget refuses a cluster that follows something else, which is far more
// often the wrong context than a wish to move it.
func SameTarget() pipeline.Step {
	return pipeline.Guard(func(_ context.Context, s *pipeline.Snapshot) error {
		present, found := s.Live.Follows()
		wanted := flux.Following{URL: s.URL.String(), Branch: s.Git.Branch(), Path: s.Path}
		same := s.URL.Is(present.URL)
		// A Flux that reads an OCI artifact is compared with what git says of it.
		if !s.Tree().FollowsGit() {
			inGit := s.Before().Follows()
			same, wanted.Path = present.URL == inGit.URL, inGit.Path
		}
		if !found || same && present.Path == wanted.Path && cmp.Or(present.Branch, wanted.Branch) == wanted.Branch {
			return nil
		}
		return report.Errorf(report.Refused, "the cluster of context %s already follows something else", s.Cluster.Context()).
			WithDetails("it follows: "+live.Describe(present), "requested:  "+live.Describe(wanted)).
			WithHint("choose another cluster with --context; to move this one, run `pilotlight down` first, which keeps its workloads")
	})
}

// FluxIsUp refuses to change the definition of a cluster that `up` has not brought up.
func FluxIsUp() pipeline.Step {
	return pipeline.Guard(func(_ context.Context, s *pipeline.Snapshot) error {
		if !s.Before().DefinesFlux() {
			return report.Errorf(report.Refused, "the repository defines no Flux at %s", s.Path).
				WithHint("run `pilotlight up` first, or name the cluster's folder with --path")
		}
		if !s.Live.Running() && !s.WithoutCluster {
			return report.Errorf(report.Refused, "Flux does not run in the cluster of context %s", s.Cluster.Context()).
				WithHint("if this cluster is new or was wiped, run `pilotlight up` first; or choose another cluster with --context")
		}
		return nil
	})
}

// ClusterIsFit runs the quick rules of `doctor`, and warns of what may hold the run up.
func ClusterIsFit() pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		wanted := doctor.FluxInGit(s.Tree(), s.Live)
		wanted.CanWait = wanted.CanWait || s.Wait == pipeline.WaitNone
		outcomes := doctor.Preflight(ctx, s.Cluster, wanted)

		refusals := []error{doctor.FailuresOf(outcomes)}
		for _, outcome := range outcomes {
			for _, finding := range outcome.Findings {
				switch finding.Severity {
				case report.SeverityError:
					refusals = append(refusals, finding.AsError(report.Refused))
				case report.SeverityWarning:
					s.Send(finding)
				}
			}
		}
		return nil, errors.Join(refusals...)
	}}
}
