package publish

import (
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/review"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// planReview pushes a commit to a branch of its own and asks for the merge. Its
// last change fails, so that nothing which builds on the commit is done.
func (p *Publisher) planReview(ctx context.Context, s *pipeline.Snapshot, commit draft.Commit) (plan.Plan, error) {
	if err := errors.Join(s.Git.CheckReview(), s.Git.CheckEdits(commit.Edits)); err != nil {
		return nil, err
	}
	request := review.Request(s.Head(), s.Git.Branch(), commit)
	push, err := p.planReviewBranch(ctx, s, commit, request.Branch)
	if err != nil {
		return push, err
	}

	var open plan.Plan
	next := "open a pull request at " + s.Target.Host.ReviewPage(request.Base, request.Branch) + ", merge it"
	// Without an API, or a token for it, the user opens the request.
	if api, unusable := s.HostAPI(); unusable == nil {
		page, err := api.FindPullRequest(ctx, request)
		if err != nil {
			return push, err
		}
		if next = "merge " + page; page == "" {
			open = change.One("Open a pull request", report.Create, report.Ref{Kind: "PullRequest", Name: request.Branch}, func(ctx plan.WriteContext) error {
				page, err := api.OpenPullRequest(ctx, request)
				next = "merge " + page
				return err
			})
		}
	}

	awaitsMerge := func() error {
		return report.Errorf(report.NotReady, "the branch %s waits to be merged into %s: %s", request.Branch, request.Base, next).
			WithHint("after the merge, run the same command again to finish the job")
	}
	if len(push)+len(open) == 0 {
		return nil, awaitsMerge()
	}
	stop := plan.Plan{{Title: "Find the change on " + request.Base, Apply: func(plan.WriteContext) error { return awaitsMerge() }}}
	return plan.Sequence(push, open, stop), nil
}

// planReviewBranch pushes the branch, unless an earlier run has.
func (p *Publisher) planReviewBranch(ctx context.Context, s *pipeline.Snapshot, commit draft.Commit, branch string) (plan.Plan, error) {
	earlier, err := s.Git.Sibling(ctx, branch)
	if err != nil {
		return nil, err
	}
	if earlier == nil {
		return p.planPush(s, commit, branch), p.explain(s, s.Git.CheckWrite(ctx))
	}
	if files := review.Differences(earlier.FS(), commit, s.Keys); len(files) > 0 {
		return nil, report.Errorf(report.Refused, "the branch %s already proposes another version of this change", branch).
			WithDetails(files...).WithHint("merge or delete that branch, then run the command again")
	}
	return nil, nil
}
