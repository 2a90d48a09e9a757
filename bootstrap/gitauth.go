package bootstrap

import (
	"cmp"
	"context"
	"errors"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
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
// would put that back over any other, so it can only be replaced in git.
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
	present := bytesOf(inGit.Unstructured)
	choice, err := u.chooseCredential(ctx, present)
	switch {
	case err != nil:
		return err
	case choice.action == credential.Lack && (u.target.offer.Asked || choice.held == credential.Dead):
		return u.target.offer.Refusal(u.fluxSource(), choice.held, u.target.tokenVariable)
	case choice.action != credential.Store:
		return nil
	}
	if needed, err := u.needsCredential(ctx); err != nil || !needed {
		return err
	}
	if err := u.vetCredential(ctx, choice.values, true); err != nil {
		return err
	}
	stored := credential.Fingerprint(git.AuthFromSecret(present))
	if choice.held == credential.Dead {
		stored += ", which the host rejects"
	}
	updated := false
	return u.settle(func() ([]conflict, error) {
		if updated {
			return nil, nil
		}
		return []conflict{{
			what: "Flux's git credential", given: credential.Fingerprint(git.AuthFromSecret(choice.values)), inGit: stored, object: inGit,
			update: func() error {
				updated, u.committedCredential = true, u.target.offer.Credential(u.sourceURL())
				return u.draft.SetSecret(inGit, u.keys, choice.values)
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
		secret, err = u.planGitSecret(ctx, ref)
		u.warnOfExpiry(ctx, secret.Writes())
	}
	if len(secret) == 0 {
		return nil, err
	}
	return plan.Sequence(secret, u.planSwitch()), err
}

func (u *up) planGitSecret(ctx context.Context, ref report.Ref) (plan.Plan, error) {
	if inGit := u.secretInGit(ref); inGit != nil && (inGit.Owner != nil || !u.followsGit()) {
		changes, err := u.planSecretFromGit(ctx, inGit, !u.live.syncing() || u.committedCredential.Kind != "")
		return credential.Name(changes, cmp.Or(u.committedCredential, credential.Committed(inGit.File))), err
	}
	live, err := u.cluster.Secret(ctx, ref.Namespace, ref.Name)
	switch {
	case err != nil, live != nil && !u.followsGit():
		return nil, err
	case !u.followsGit():
		return nil, missingSecret(ref, "read its source")
	case live != nil || u.target.offer.Asked:
	default:
		if loose := u.looseSecret(ref); loose != nil && !u.isRejected(ctx, git.AuthFromSecret(bytesOf(loose.Unstructured))) {
			changes, err := u.planSecretFromGit(ctx, loose, false)
			return credential.Name(changes, credential.Committed(loose.File)), err
		}
	}
	return u.planGivenCredential(ctx, ref, live)
}

// planGivenCredential writes a Secret that git does not hold, from the options.
func (u *up) planGivenCredential(ctx context.Context, ref report.Ref, live *corev1.Secret) (plan.Plan, error) {
	present, offer := cmp.Or(live, &corev1.Secret{}).Data, u.target.offer
	choice, err := u.chooseCredential(ctx, present)
	if err != nil {
		return nil, err
	}
	// A Secret with no credential that pilotlight knows may hold another kind, such as a client certificate.
	foreign := live != nil && choice.held == credential.Missing && choice.action == credential.Lack && !offer.Asked && u.target.tokenVariable == ""
	if choice.action == credential.Keep || foreign {
		return u.planTrust(ctx, ref, live, choice.values)
	}
	switch needed, err := u.needsCredential(ctx); {
	case err != nil:
		return nil, err
	case !needed:
		// Git names a Secret, so there has to be one, but it gets no token.
		values := map[string][]byte{}
		if u.needsCA(ctx, u.sourceURL()) {
			values[sourcesecret.CACrtSecretKey] = offer.Auth.CA
		}
		if choice.held == credential.Dead { // Hosts reject a bad token even where they need none.
			values = credential.Replacing(present, values)
		}
		return planSecret(u.cluster, ref, live, values), nil
	case choice.action == credential.Lack:
		return nil, offer.Refusal(u.fluxSource(), choice.held, u.target.tokenVariable)
	}
	if err := u.vetCredential(ctx, choice.values, live != nil); err != nil {
		return nil, err
	}
	return credential.Name(planSecret(u.cluster, ref, live, choice.values), offer.Credential(u.sourceURL())), nil
}

// planTrust leaves Flux its credential, and gives it the host keys or the CA that it lacks.
func (u *up) planTrust(ctx context.Context, ref report.Ref, live *corev1.Secret, values map[string][]byte) (plan.Plan, error) {
	if ca := u.target.offer.Auth.CA; values == nil && len(ca) > 0 && live.Data[sourcesecret.CACrtSecretKey] == nil && !u.live.syncing() {
		return planSecret(u.cluster, ref, live, map[string][]byte{sourcesecret.CACrtSecretKey: ca}), nil
	}
	if len(planSecret(u.cluster, ref, live, values)) == 0 {
		return nil, nil
	}
	if needed, err := u.needsCredential(ctx); err != nil || !needed && !u.needsCA(ctx, u.sourceURL()) {
		return nil, err
	}
	if err := u.vetCredential(ctx, values, true); err != nil {
		return nil, err
	}
	return planSecret(u.cluster, ref, live, values), nil
}

// needsCredential is false where Flux can read the repository as anyone can.
func (u *up) needsCredential(ctx context.Context) (bool, error) {
	source := u.fluxSource()
	public, err := u.isPublic(ctx, source.URL)
	return !public || source.AsApp, err
}

// planTokenInPlaceOfKey lets a rehearsal's Flux read url by HTTPS, where the
// key or App of the real one is not at hand.
func (u *up) planTokenInPlaceOfKey(ctx context.Context, ref report.Ref, url git.URL) (plan.Plan, error) {
	live, err := u.cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	source, offer := credential.Source{URL: url}, u.target.offer
	switch public, err := u.isPublic(ctx, url); {
	case err != nil:
		return nil, err
	case public:
		return planSecret(u.cluster, ref, live, map[string][]byte{sourcesecret.CACrtSecretKey: u.auth.CA}), nil
	case source.Takes(offer.Auth):
		values, err := offer.Auth.SecretData(url)
		return credential.Name(planSecret(u.cluster, ref, live, values), offer.Credential(url)), err
	case live != nil && source.Takes(git.AuthFromSecret(live.Data)):
		return nil, nil // An earlier rehearsal has left it.
	}
	return nil, offer.Refusal(source, credential.Missing, u.target.tokenVariable)
}
