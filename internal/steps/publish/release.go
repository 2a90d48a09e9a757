package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// AwaitsRelease ends a run in place of a wait that could not succeed: its commit
// is on the branch, but Flux reads a tag, a commit or an artifact.
func AwaitsRelease() pipeline.Step {
	return pipeline.Funcs{Plans: func(_ context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		source := pinnedReader(s)
		if source == nil || s.NoCommit {
			return nil, nil
		}
		reads, next := source.Ref().String(), "publish a new artifact from "+s.Git.Branch()
		if source.GetKind() == flux.GitRepository {
			reads, next = flux.RevisionOf(source.Unstructured).String(), "release the commit, so that "+source.Ref().String()+" reads it"
		}
		message := fmt.Sprintf("the change is on %s, but Flux reads %s", s.Git.Branch(), reads)
		return plan.Plan{{Apply: func(plan.WriteContext) error {
			if s.Wait == pipeline.WaitNone {
				s.Warn(message, next)
				return nil
			}
			return report.Errorf(report.NotReady, "%s", message).WithHint("%s, and run the same command again to finish the job", next)
		}}}.In(plan.Summary), nil
	}}
}

// pinnedReader finds such a source among those through which Flux gets the edited files.
func pinnedReader(s *pipeline.Snapshot) *tree.Object {
	for _, commit := range s.Commits() {
		for _, object := range slices.Concat(s.Tree().Objects(), s.Vanishing()) {
			edited := slices.ContainsFunc(commit.Edits, func(edit git.Edit) bool { return edit.Path == object.File })
			if source := object.Owner.Source; edited && !object.ByHand && flux.IsPinned(source.Unstructured) {
				return source
			}
		}
	}
	return nil
}
