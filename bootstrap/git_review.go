package bootstrap

import (
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/review"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const kindPullRequest = "PullRequest"

// planReview pushes a commit to a branch of its own and asks for the merge. Its
// last step fails, so that nothing which builds on the commit is done.
func (u *up) planReview(ctx context.Context, commit draft.Commit) (plan.Plan, error) {
	if err := errors.Join(u.repo.CheckReview(), u.repo.CheckEdits(commit.Edits)); err != nil {
		return nil, err
	}
	request := review.Request(u.repo.FS(), u.repo.Branch(), commit)
	push, err := u.planReviewBranch(ctx, commit, request.Branch)
	if err != nil {
		return push, err
	}

	var open plan.Plan
	next := "open a pull request at " + u.target.host.ReviewPage(request.Base, request.Branch) + ", merge it"
	// Without an API, or a token for it, the user opens the request.
	if client, unusable := u.target.host.Client(u.auth); unusable == nil {
		page, err := client.FindPullRequest(ctx, request)
		if err != nil {
			return push, err
		}
		if next = "merge " + page; page == "" {
			open = plan.Plan{{
				Title:  "Open a pull request",
				Writes: []Change{{Verb: report.Create, Ref: report.Ref{Kind: kindPullRequest, Name: request.Branch}}},
				Apply: func(ctx context.Context) error {
					page, err := client.OpenPullRequest(ctx, request)
					next = "merge " + page
					return err
				},
			}}
		}
	}
	stop := func(context.Context) error { return awaitsMerge(request, next) }
	if len(push)+len(open) == 0 {
		return nil, stop(ctx)
	}
	return plan.Sequence(push, open, plan.Plan{{Title: "Find the change on " + request.Base, Apply: stop}}), nil
}

// planReviewBranch pushes the branch, unless an earlier run has.
func (u *up) planReviewBranch(ctx context.Context, commit draft.Commit, branch string) (plan.Plan, error) {
	earlier, err := u.repo.Sibling(ctx, branch)
	if err != nil {
		return nil, err
	}
	if earlier == nil {
		return u.planPush(commit, branch), withWayRound(u.repo.CheckWrite(ctx))
	}
	if files := review.Differences(earlier.FS(), commit, u.keys); len(files) > 0 {
		return nil, report.Errorf(report.Refused, "the branch %s already proposes another version of this change", branch).
			WithDetails(files...).WithHint("merge or delete that branch, then run the command again")
	}
	return nil, nil
}

func awaitsMerge(request githost.PullRequest, next string) error {
	return report.Errorf(report.NotReady, "the branch %s waits to be merged into %s: %s", request.Branch, request.Base, next).
		WithHint("after the merge, run the same command again to finish the job")
}
