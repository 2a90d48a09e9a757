package bootstrap

import (
	"context"
	"errors"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"

	"github.com/pilotlight-sh/pilotlight/internal/gitops"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	providerGitHub  = "github"
	providerGeneric = "generic"
)

// gitSecret names the Secret of the root's source, if it has one.
func (u *up) gitSecret() (report.Ref, bool) {
	t := u.draft.Tree()
	name := text(t.Root.Source.Unstructured, "spec", "secretRef", "name")
	return secretRef(t.Root.Source.GetNamespace(), name), name != "" && definesFlux(t)
}

// reconcileGitSecret handles a repository that holds its own credential. Flux
// would put that back over any other, so a dead one has to be replaced in git.
func (u *up) reconcileGitSecret(ctx context.Context) error {
	ref, named := u.gitSecret()
	if !u.followsGit() || !named && !u.target.options.DeployKey {
		return nil
	}
	inGit := u.draft.Tree().Find("", kindSecret, ref.Namespace, ref.Name)
	if u.target.options.DeployKey {
		return u.reconcileDeployKey(inGit)
	}
	if inGit == nil || inGit.Sealed {
		return nil
	}
	values, err := u.credentialFor(ctx, bytesOf(inGit.Unstructured))
	if err != nil || values == nil {
		return err
	}
	stored, given := gitops.AuthFromSecret(bytesOf(inGit.Unstructured)), gitops.AuthFromSecret(values)
	if sameCredential(stored, given) || !u.isRejected(ctx, stored) {
		return nil
	}
	updated := false
	return u.settle(func() ([]conflict, error) {
		if updated {
			return nil, nil
		}
		return []conflict{{
			what: "Flux's git credential", given: fingerprintOf(given), inGit: fingerprintOf(stored) + ", which the host rejects", object: inGit,
			update: func() error {
				updated = true
				return u.draft.SetSecret(inGit, u.keys, values)
			},
		}}, nil
	})
}

// planGitAuth lets Flux read the repository, unless that has to follow the commit.
func (u *up) planGitAuth(ctx context.Context) (plan.Plan, error) {
	if u.commitChangesAccess() {
		return nil, nil
	}
	var creation plan.Plan
	var creationErr error
	if u.live.running() { // The commit, which would create it, comes later then.
		creation, creationErr = u.planRepository(ctx)
	}
	access, err := u.planAccess(ctx)
	return plan.Sequence(creation, access), errors.Join(creationErr, err)
}

// planAccess gives Flux the Secret that it reads the repository with.
func (u *up) planAccess(ctx context.Context) (secret plan.Plan, err error) {
	switch ref, named := u.gitSecret(); {
	case !named:
	case u.target.options.DeployKey && u.followsGit():
		secret, err = u.planDeployKey(ctx, ref)
	default:
		u.warnOfExpiry(ctx)
		secret, err = u.planGitSecret(ctx, ref)
	}
	if len(secret) == 0 {
		return nil, err
	}
	return plan.Sequence(secret, u.planSwitch()), err
}

func (u *up) planGitSecret(ctx context.Context, ref report.Ref) (plan.Plan, error) {
	if inGit := u.secretInGit(ref); inGit != nil && (inGit.Owner != nil || !u.followsGit()) {
		return u.planSecretFromGit(ctx, inGit, !u.live.syncing())
	}
	live, err := u.cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	var present map[string][]byte
	if live != nil {
		present = live.Data
	} else if loose := u.looseSecret(ref); loose != nil && !u.isRejected(ctx, gitops.AuthFromSecret(bytesOf(loose.Unstructured))) {
		return u.planSecretFromGit(ctx, loose, false)
	}
	if !u.followsGit() {
		if live == nil {
			return nil, missingSecret(ref, "read its source")
		}
		return nil, nil
	}

	values, err := u.credentialFor(ctx, present)
	if err != nil {
		return nil, err
	}
	if ca := u.target.fluxAuth.CA; live != nil && values == nil && len(ca) > 0 && present[sourcesecret.CACrtSecretKey] == nil && !u.live.syncing() {
		return planSecret(u.cluster, ref, live, map[string][]byte{sourcesecret.CACrtSecretKey: ca}), nil
	}
	if live != nil && len(planSecret(u.cluster, ref, live, values)) == 0 {
		return nil, nil
	}
	if values, err = u.vetCredential(ctx, values, live != nil); err != nil {
		return nil, err
	}
	return planSecret(u.cluster, ref, live, values), nil
}
