package setsecret

import (
	"context"
	"errors"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
)

// Remove takes a whole Secret out of git, and looks afterwards whether Flux has pruned it.
func Remove(ref report.Ref, goal *deliver.Goal) pipeline.Step {
	return pipeline.Funcs{
		Edits: func(ctx context.Context, e pipeline.Editor) error { return remove(ctx, e, ref, goal) },
		Plans: func(_ context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
			if inGit := s.Before().Secret(ref); inGit == nil || !isPruned(inGit) || s.Wait == pipeline.WaitNone || s.Wait == pipeline.WaitFlux {
				return nil, nil
			}
			return plan.Plan{{Apply: func(ctx plan.WriteContext) error {
				present, err := s.Cluster.Get(ctx, "v1", ref)
				if err != nil || present == nil || present.GetDeletionTimestamp() != nil {
					return err
				}
				return report.Errorf(report.NotReady, "git no longer has %s, but Flux has left it in the cluster", ref).WithHint("%s", deleteHint(ref))
			}}}.In(plan.Advice), nil
		},
	}
}

func remove(ctx context.Context, e pipeline.Editor, ref report.Ref, goal *deliver.Goal) error {
	t := e.Tree()
	inGit, adopted := t.Secret(ref), t.AdoptedCopy(ref)
	if inGit == nil && adopted == nil {
		return noteAbsence(e, ref)
	}
	if git, _ := t.GitSecret(); git == ref {
		return report.Errorf(report.Refused, "Flux reads the repository with %s", ref).
			WithHint("to give Flux another credential, run `pilotlight up --update --flux-token-file FILE`")
	}
	if err := errors.Join(refuseKeySecret(t, ref), refuseWhileUsed(ctx, e.Snapshot, ref, nil)); err != nil {
		return err
	}
	e.Draft.Because("Remove the " + ref.String())
	if adopted != nil {
		e.Draft.Delete(adopted.File)
	}
	if inGit == nil || !isPruned(inGit) {
		e.Warn("Flux does not prune "+ref.String()+", so a running cluster keeps it", deleteHint(ref))
	}
	if inGit == nil {
		return nil
	}
	if inGit.Generator != nil || draft.IsGenerated(inGit) {
		return errGenerated(ref, inGit)
	}
	goal.Awaited = []report.Ref{inGit.Owner.Ref}
	return e.Draft.RemoveSecret(inGit, e.Keys)
}

// noteAbsence is no failure, so that the command can be run twice.
func noteAbsence(e pipeline.Editor, ref report.Ref) error {
	if err := refuseGeneratedName(e.Tree(), ref); err != nil {
		return err
	}
	if loose := e.LooseSecret(ref); loose != nil {
		return report.Errorf(report.Refused, "%s has %s, but Flux does not apply that file", loose.File, ref).
			WithHint("a rebuild may need it before Flux starts; if you are sure that it does not, delete the file with `git rm`")
	}
	e.Warn(errUnknown(e.Tree(), ref).Error(), suggestName(e.Tree(), ref))
	return nil
}

func isPruned(secret *tree.Object) bool {
	marked := func(field string) bool {
		return strings.EqualFold(nested.Text(secret.Unstructured, "metadata", field, flux.KustomizeGroup+"/prune"), "disabled")
	}
	return secret.Owner.Spec.Prune && !secret.ByHand && !marked("annotations") && !marked("labels")
}

func deleteHint(ref report.Ref) string {
	return "delete it there with `kubectl delete secret -n " + ref.Namespace + " " + ref.Name + "`"
}

// refuseWhileUsed is about the keys or, if there are none, the whole Secret.
// The cluster is asked too, since git does not show a chart's pods.
func refuseWhileUsed(ctx context.Context, s *pipeline.Snapshot, ref report.Ref, keys []string) error {
	users := check.Users(s.Tree(), ref, keys)
	if len(users) == 0 && !s.WithoutCluster {
		workloads, err := deliver.Dependents(ctx, s.Cluster, ref, keys)
		if err != nil {
			return err
		}
		users = sets.Map(workloads, func(workload report.Ref) string { return workload.String() + " runs with it in the cluster" })
	}
	if len(users) == 0 {
		return nil
	}
	what := ref.String()
	if len(keys) > 0 {
		what = strings.Join(keys, " or ") + " of " + what
	}
	return report.Errorf(report.Refused, "%s is still in use", what).WithDetails(users...).
		WithHint("first remove what uses it and push that, and then run the command again")
}
