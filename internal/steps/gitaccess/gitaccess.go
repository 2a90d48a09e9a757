// Package gitaccess lets Flux read the repository: with a token, an SSH key or
// a GitHub App that the user gave, with a deploy key of its own, or with the
// credential that git holds.
package gitaccess

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Step gives Flux the Secret of its source. A credential that works stays,
// unless the user has asked otherwise.
func Step() pipeline.Step {
	a := &access{}
	return pipeline.Funcs{Edits: a.edit, Plans: a.plan}
}

type access struct {
	// committed is set if the draft gives Flux another credential.
	committed report.Credential
}

// edit handles a repository that holds its own credential. Flux would put that
// back over any other, so it can only be replaced in git.
func (a *access) edit(ctx context.Context, e pipeline.Editor) error {
	s, deployKey := e.Snapshot, e.Target.Options.DeployKey
	ref, named := s.Tree().GitSecret()
	if !s.Tree().FollowsGit() || !named && !deployKey {
		return nil
	}
	inGit := s.Tree().Secret(ref)
	if deployKey {
		return readBySSH(e, inGit)
	}
	if inGit == nil || inGit.Sealed {
		return nil
	}

	present, offer := nested.Bytes(inGit.Unstructured), s.Target.Offer
	choice, err := choose(ctx, s, present)
	switch {
	case err != nil:
		return err
	case choice.action == credential.Lack && (offer.Asked || choice.held == credential.Dead):
		return offer.Refusal(sourceOf(s), choice.held, s.Target.FoundIn)
	case choice.action != credential.Store:
		return nil
	}
	if needed, err := needsCredential(ctx, s); err != nil || !needed {
		return err
	}
	if err := checkBeforeStoring(ctx, s, choice.values, true); err != nil {
		return err
	}

	stored := credential.Fingerprint(git.AuthFromSecret(present))
	if choice.held == credential.Dead {
		stored += ", which the host rejects"
	}
	return conflict.Settle(e.Draft, e.Update, func() ([]conflict.Conflict, error) {
		if a.committed.Kind != "" {
			return nil, nil
		}
		return []conflict.Conflict{{
			What: "Flux's git credential", Given: credential.Fingerprint(git.AuthFromSecret(choice.values)), InGit: stored, Object: inGit,
			Update: func(d *draft.Draft) error {
				a.committed = offer.Credential(s.SourceURL())
				return d.SetSecret(inGit, s.Keys, choice.values)
			},
		}}, nil
	})
}

func (a *access) plan(ctx context.Context, s *pipeline.Snapshot) (secret plan.Plan, err error) {
	switch ref, named := s.Tree().GitSecret(); {
	case !named:
	case s.Target.Options.DeployKey && s.Tree().FollowsGit():
		secret, err = planDeployKey(ctx, s, ref)
	default:
		secret, err = a.planSecret(ctx, s, ref)
		warnOfExpiry(ctx, s, secret.Writes())
	}
	if len(secret) == 0 {
		return nil, err
	}
	changes := plan.Sequence(secret, planSwitch(s))
	if before := s.Before(); s.Live.Running() && before.DefinesFlux() && before.Access() != s.Tree().Access() {
		// The credential suits only the new commit. A push that fails, or waits for review, leaves Flux working.
		return changes.In(plan.AfterPush), err
	}
	return changes, err
}

// PlanSecret is the Step's plan for a run that makes no commit and registers no key.
func PlanSecret(ctx context.Context, s *pipeline.Snapshot, ref report.Ref) (plan.Plan, error) {
	return (&access{}).planSecret(ctx, s, ref)
}

func (a *access) planSecret(ctx context.Context, s *pipeline.Snapshot, ref report.Ref) (plan.Plan, error) {
	followsGit := s.Tree().FollowsGit()
	if inGit := s.SecretInGit(ref); inGit != nil && (inGit.Owner != nil || !followsGit) {
		changes, err := change.SecretFromGit(ctx, s, inGit, !s.Live.Syncing() || a.committed.Kind != "")
		return credential.Name(changes, cmp.Or(a.committed, credential.Committed(inGit.File))), err
	}
	present, err := s.Cluster.Secret(ctx, ref.Namespace, ref.Name)
	switch {
	case err != nil, present != nil && !followsGit:
		return nil, err
	case !followsGit:
		return nil, change.MissingSecret(ref, "read its source")
	case present == nil && !s.Target.Offer.Asked:
		if loose := s.LooseSecret(ref); loose != nil && !isRejected(ctx, s, git.AuthFromSecret(nested.Bytes(loose.Unstructured))) {
			changes, err := change.SecretFromGit(ctx, s, loose, false)
			return credential.Name(changes, credential.Committed(loose.File)), err
		}
	}
	return planGiven(ctx, s, ref, present)
}

// planSwitch tells a running Flux the way that goes with its new credential. It
// could not fetch the commit that says so.
func planSwitch(s *pipeline.Snapshot) plan.Plan {
	wanted := s.Tree().Access()
	if !s.Live.Running() || wanted == flux.AccessOf(s.Live.Source) {
		return nil
	}
	title := "Have Flux read " + git.Printable(wanted.URL) + " with it"
	if s.Tree().HasOwnRoot() {
		provider := nested.Value[any](s.Tree().Root.Source.Unstructured, "spec", "provider") // An old Flux has no such field.
		spec := map[string]any{"url": wanted.URL, "provider": provider, "secretRef": map[string]any{"name": wanted.PullSecret}}
		return change.Patch(s.Cluster, title, s.Live.Source, map[string]any{"spec": spec})
	}
	if s.Live.Instance == nil || s.Tree().Instance == nil {
		return nil
	}
	instance := kube.RefOf(s.Live.Instance)
	return change.One(title, report.Update, instance, func(ctx plan.WriteContext) error {
		if err := s.Cluster.MergePatch(ctx, flux.OperatorAPI, instance, map[string]any{"spec": map[string]any{"sync": wanted}}); err != nil {
			return err
		}
		return s.Cluster.Await(ctx, flux.SourceAPI, kube.RefOf(s.Live.Source), func(source *unstructured.Unstructured) (bool, error) {
			return flux.AccessOf(source) == wanted, nil
		})
	})
}
