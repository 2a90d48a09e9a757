package bootstrap

import (
	"cmp"
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const kindRepository = "Repository"

// expectRepository stands an empty repository in for one that could not be
// cloned, if the host's API agrees that it is missing.
func (s *snapshot) expectRepository(ctx context.Context, t target, cloneErr error) error {
	client, err := t.host.Client(s.auth)
	if err != nil {
		return err
	}
	if exists, err := client.Exists(ctx); exists || err != nil {
		return cmp.Or(err, cloneErr)
	}
	s.unborn = true
	s.repo, err = git.Unborn(t.cloneURL(), t.branch, s.auth)
	return err
}

// planRepository creates the repository, if it is missing.
func (u *up) planRepository(ctx context.Context) (plan.Plan, error) {
	if !u.unborn {
		return nil, nil
	}
	client, err := u.target.host.Client(u.auth)
	if err != nil {
		return nil, err
	}
	options := u.target.options
	create, err := client.PrepareCreate(ctx, githost.NewRepository{Public: options.Public, Personal: options.Personal, Branch: u.repo.Branch()})
	title := "Create the private repository "
	if options.Public {
		title = "Create the public repository "
	}
	return plan.Plan{{
		Title:  title + u.target.host.Name,
		Writes: []Change{{Verb: report.Create, Ref: report.Ref{Kind: kindRepository, Name: u.target.host.Name}}},
		Apply:  create,
	}}, err
}

// planRepositoryAlone takes the place of a plan that has passed every check, but
// rests on a guessed address by SSH. The next attempt asks the host for it.
func (u *up) planRepositoryAlone(ctx context.Context) (plan.Plan, error) {
	u.clearing = true
	return u.planRepository(ctx)
}
