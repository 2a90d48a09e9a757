package bootstrap

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/internal/gitops"
	"github.com/pilotlight-sh/pilotlight/internal/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/versions"
)

// planCommit pushes the draft. That is one commit, but for an upgrade of a
// running Flux, whose operator gets one of its own first.
func (u *up) planCommit(ctx context.Context) (plan.Plan, error) {
	commits := u.draft.Commits()
	if len(commits) == 0 {
		return nil, nil
	}
	if u.opts.NoCommit {
		u.warn("git lacks a part of this cluster's definition, and --no-commit leaves it so", "--dry-run without --no-commit shows the files")
		return nil, nil
	}
	var steps []plan.Plan
	errs := []error{withWayRound(u.repo.CheckWrite(ctx))}
	for i, commit := range commits {
		if i == len(commits)-1 && u.upgradingLive() {
			steps = append(steps, u.planOperatorUpgrade())
		}
		steps = append(steps, u.planPush(commit))
		errs = append(errs, u.repo.CheckEdits(commit.Edits))
	}
	return plan.Sequence(steps...), errors.Join(errs...)
}

func (u *up) planPush(commit draft.Commit) plan.Plan {
	subject, _, _ := strings.Cut(commit.Message, "\n")
	return plan.Plan{{
		Title:  "Push the commit \"" + subject + "\"",
		Writes: append(commit.Files, Change{Verb: report.Create, Ref: report.Ref{Kind: kindCommit, Name: u.repo.Branch()}}),
		Apply: func(ctx context.Context) error {
			sha, err := u.repo.Push(ctx, gitops.Commit{Message: commit.Message, Author: gitops.DefaultAuthor(), Edits: commit.Edits})
			if err == nil {
				u.run.result.Commit = sha
			}
			return withWayRound(err)
		},
	}}
}

// withWayRound says how to get a cluster up when the branch takes no push.
func withWayRound(err error) error {
	refusal, found := errors.AsType[*report.Error](err)
	switch {
	case !found:
	case errors.Is(err, gitops.ErrRejected):
		refusal.Hint = "commit the files that --dry-run shows on a review branch and merge it, or bring the cluster up without them with --no-commit"
	case refusal.Code == report.Refused:
		refusal.Hint += "; or bring the cluster up without a commit, with --no-commit"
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
		options.Instance, options.Also = false, []report.Ref{kube.RefOf(release.Source.Unstructured), ref}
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
