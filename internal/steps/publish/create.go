package publish

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// CreateRepository creates the repository at its host, if it is missing.
func CreateRepository() pipeline.Step { return pipeline.Funcs{Plans: planRepository} }

func planRepository(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	if !s.Unborn {
		return nil, nil
	}
	api, err := s.HostAPI()
	if err != nil {
		return nil, err
	}
	options, name := s.Target.Options, s.Target.Host.Name
	create, err := api.PrepareCreate(ctx, githost.NewRepository{Public: options.Public, Personal: options.Personal, Branch: s.Git.Branch()})
	title := "Create the private repository "
	if options.Public {
		title = "Create the public repository "
	}
	creation := change.One(title+name, report.Create, report.Ref{Kind: "Repository", Name: name}, create)
	if s.GuessesSSHAddress() && !s.DryRun {
		return creation.In(plan.Clearing), err
	}
	return creation.In(plan.Repository), err
}
