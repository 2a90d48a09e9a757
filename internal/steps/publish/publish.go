// Package publish gets the draft into git: by a push, or by a pull request.
package publish

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Publisher remembers the last commit that it has pushed.
type Publisher struct {
	// BeforeLast, if set, plans what has to happen before the draft's last commit.
	BeforeLast func(*pipeline.Snapshot) plan.Plan
	// MayDoWithout says that the command has --no-commit, which a refused push then names.
	MayDoWithout bool
	// Commit is empty until one is pushed.
	Commit string
}

// Step publishes whatever the steps have edited.
func (p *Publisher) Step() pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		changes, err := p.plan(ctx, s)
		return changes.In(plan.Push), err
	}}
}

func (p *Publisher) plan(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	commits := s.Commits()
	if len(commits) == 0 {
		return nil, nil
	}
	if s.Pin != nil {
		s.Warn(s.Pin.Name+" lacks a part of this cluster's definition, and takes no commit",
			"`pilotlight up --update` commits it to "+s.Git.Branch()+", for the next release")
		return nil, nil
	}
	if s.NoCommit {
		s.Warn("git lacks a part of this cluster's definition, and --no-commit leaves it so", "--dry-run without --no-commit shows the files")
		return nil, nil
	}
	before := func(i int) plan.Plan {
		if i < len(commits)-1 || p.BeforeLast == nil {
			return nil
		}
		return p.BeforeLast(s)
	}
	if s.Target.Options.PullRequest {
		// A later commit waits for this one to be applied, so it gets a later request.
		request, err := p.planReview(ctx, s, commits[0])
		return plan.Sequence(before(0), request), err
	}

	var pushes []plan.Plan
	var errs []error
	if !s.Unborn {
		errs = append(errs, p.explain(s, s.Git.CheckWrite(ctx)))
	}
	for i, commit := range commits {
		pushes = append(pushes, before(i), p.planPush(s, commit, s.Git.Branch()))
		errs = append(errs, s.Git.CheckEdits(commit.Edits))
	}
	return plan.Sequence(pushes...), errors.Join(errs...)
}

func (p *Publisher) planPush(s *pipeline.Snapshot, commit draft.Commit, branch string) plan.Plan {
	subject, _, _ := strings.Cut(commit.Message, "\n")
	usual, options := git.DefaultAuthor(), s.Target.Options
	author := git.Author{Name: cmp.Or(options.AuthorName, usual.Name), Email: cmp.Or(options.AuthorEmail, usual.Email)}
	return plan.Plan{{
		Title:  "Push the commit \"" + subject + "\"",
		Writes: append(slices.Clone(commit.Files), report.Change{Verb: report.Create, Ref: report.Ref{Kind: report.KindCommit, Name: branch}}),
		Apply: func(ctx plan.WriteContext) error {
			sha, err := s.Git.Push(ctx, git.Commit{Message: commit.Message, Author: author, Edits: commit.Edits, Signer: s.Target.Signer, Branch: branch})
			if err == nil {
				p.Commit = sha
			}
			return p.explain(s, err)
		},
	}}
}

// explain adds to a refused push whose credential it was, and how to get a cluster up without it.
func (p *Publisher) explain(s *pipeline.Snapshot, err error) error {
	refusal, found := errors.AsType[*report.Error](err)
	if !found || refusal.Code != report.Refused {
		return err
	}
	if origin := s.CredentialOrigin(); origin != "" && errors.Is(err, git.ErrAuth) {
		refusal.Details = append(refusal.Details, origin)
	}
	if p.MayDoWithout {
		refusal.Hint += "; or bring the cluster up without a commit, with `pilotlight up --no-commit`"
	}
	return err
}
