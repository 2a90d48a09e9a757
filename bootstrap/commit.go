package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// planCommit pushes the draft, and then gives Flux a credential that only suits
// the new commit: a push that fails or waits for review leaves Flux working.
func (u *up) planCommit(ctx context.Context) (plan.Plan, error) {
	pushes, err := u.planPushes(ctx)
	if !u.commitChangesAccess() {
		return pushes, err
	}
	access, accessErr := u.planAccess(ctx)
	return plan.Sequence(pushes, access), errors.Join(err, accessErr)
}

// planPushes is one commit, but for an upgrade of a running Flux, whose
// operator gets one of its own first.
func (u *up) planPushes(ctx context.Context) (plan.Plan, error) {
	commits := u.draft.Commits()
	if len(commits) == 0 {
		return nil, nil
	}
	if u.opts.NoCommit {
		u.warn("git lacks a part of this cluster's definition, and --no-commit leaves it so", "--dry-run without --no-commit shows the files")
		return nil, nil
	}
	if u.target.options.PullRequest {
		// A later commit waits for this one to be applied, so it gets a later request.
		var upgrade plan.Plan
		if len(commits) == 1 && u.upgradingLive() {
			upgrade = u.planOperatorUpgrade()
		}
		review, err := u.planReview(ctx, commits[0])
		return plan.Sequence(upgrade, review), err
	}
	first, err := u.prepareToPush(ctx)
	steps, errs := []plan.Plan{first}, []error{err}
	for i, commit := range commits {
		if i == len(commits)-1 && u.upgradingLive() {
			steps = append(steps, u.planOperatorUpgrade())
		}
		steps = append(steps, u.planPush(commit, u.repo.Branch()))
		errs = append(errs, u.repo.CheckEdits(commit.Edits))
	}
	return plan.Sequence(steps...), errors.Join(errs...)
}

// prepareToPush checks that the credential may write, or creates the repository.
func (u *up) prepareToPush(ctx context.Context) (plan.Plan, error) {
	switch {
	case !u.unborn:
		return nil, withWayRound(u.repo.CheckWrite(ctx))
	case u.live.running(): // Flux's credential comes first then, and has it created.
		return nil, nil
	}
	return u.planRepository(ctx)
}

func (u *up) planPush(commit draft.Commit, branch string) plan.Plan {
	subject, _, _ := strings.Cut(commit.Message, "\n")
	usual, options := git.DefaultAuthor(), u.target.options
	author := git.Author{Name: cmp.Or(options.AuthorName, usual.Name), Email: cmp.Or(options.AuthorEmail, usual.Email)}
	return plan.Plan{{
		Title:  "Push the commit \"" + subject + "\"",
		Writes: append(commit.Files, Change{Verb: report.Create, Ref: report.Ref{Kind: kindCommit, Name: branch}}),
		Apply: func(ctx context.Context) error {
			sha, err := u.repo.Push(ctx, git.Commit{
				Message: commit.Message, Author: author, Edits: commit.Edits, Signer: u.target.signer, Branch: branch,
			})
			if err == nil {
				u.run.result.Commit = sha
			}
			return withWayRound(err)
		},
	}}
}

// withWayRound says how to get a cluster up when the branch takes no push.
func withWayRound(err error) error {
	if refusal, found := errors.AsType[*report.Error](err); found && refusal.Code == report.Refused {
		refusal.Hint += "; or bring the cluster up without a commit, with `pilotlight up --no-commit`"
	}
	return err
}

// planOperatorUpgrade waits until Flux has moved the operator to git's version.
func (u *up) planOperatorUpgrade() plan.Plan {
	release, _ := operatorRelease(u.draft.Tree())
	if !versionDiffers(release.Version, u.installedOperatorVersion()) {
		return nil
	}
	ref := kube.RefOf(release.Object.Unstructured)
	return plan.Plan{{Title: "Wait for the Flux Operator " + release.Version, Apply: func(ctx context.Context) error {
		options := u.readyOptions(ready.Flux)
		options.Instance, options.Also = false, []report.Ref{release.SourceRef, ref}
		if err := u.waitMidway(ctx, options); err != nil {
			return err
		}
		return u.cluster.Await(ctx, helmAPI, ref, func(live *unstructured.Unstructured) (bool, error) {
			if stalled, _ := kube.Condition(live, "Stalled"); stalled.Status == "True" {
				return false, report.Errorf(report.Failed, "the operator's upgrade failed, so Flux stays as it is: %s", stalled.Message).
					WithHint("`pilotlight status` shows the cause")
			}
			history := entries(live, "status", "history")
			return len(history) > 0 && kube.IsReady(live) && versions.Equal(text(history[0], "chartVersion"), release.Version), nil
		})
	}}}
}
