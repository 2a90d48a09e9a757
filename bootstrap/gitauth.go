package bootstrap

import (
	"context"
	"errors"
	"maps"
	"os"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"

	"github.com/pilotlight-sh/pilotlight/internal/gitops"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const providerGitHub = "github"

// syncURL is the address that Flux reads this repository by: the one that git
// names, if it leads here.
func (u *up) syncURL(inGit string) gitops.URL {
	if named, err := gitops.ParseURL(inGit); err == nil && named.Same(u.url) && named.String() != u.url.String() {
		return named
	}
	return u.url
}

// printableURL leaves out a password that someone committed.
func printableURL(address string) string {
	if parsed, err := gitops.ParseURL(address); err == nil {
		return parsed.String()
	}
	return "an address that Flux cannot use"
}

func agentAvailable() bool { return os.Getenv("SSH_AUTH_SOCK") != "" }

// knownHostsFor takes the host's keys from the first place that has any, and
// last from the user's own files.
func knownHostsFor(url gitops.URL, places ...[]byte) []byte {
	if !url.IsSSH() {
		return nil
	}
	for _, place := range append(places, gitops.UserKnownHosts()) {
		if lines := gitops.KnownHostsFor(url, place); len(lines) > 0 {
			return lines
		}
	}
	return nil
}

// isPublic asks the host once whether it serves the repository to anyone.
func (u *up) isPublic(ctx context.Context, url gitops.URL) (bool, error) {
	if public, asked := u.public[url.String()]; asked {
		return public, nil
	}
	public, err := gitops.Public(ctx, url, withFallback(u.target.fluxAuth, u.live.gitAuth, url))
	if err == nil {
		u.public[url.String()] = public
	}
	return public, err
}

// needsSecret reports whether Flux needs a credential or a CA to read url.
func (u *up) needsSecret(ctx context.Context, url gitops.URL) (bool, error) {
	public, err := u.isPublic(ctx, url)
	if err != nil || !public {
		return true, err
	}
	return u.needsCA(ctx, url), nil
}

// needsCA reports whether a public repository's host is trusted only through --ca-file.
func (u *up) needsCA(ctx context.Context, url gitops.URL) bool {
	if len(u.target.fluxAuth.CA) == 0 || url.IsInsecure() {
		return false
	}
	_, err := gitops.Public(ctx, url, gitops.Auth{})
	return err != nil
}

// gitSecret names the Secret of the root's source, if it has one.
func (u *up) gitSecret() (report.Ref, bool) {
	t := u.draft.Tree()
	name := text(t.Root.Source.Unstructured, "spec", "secretRef", "name")
	return secretRef(t.Root.Source.GetNamespace(), name), name != "" && definesFlux(t)
}

// credentialFor gives the values that let Flux read the repository with what
// the user gave, and nil for each key of another kind of credential. It gives
// nothing if the user gave nothing that suits.
func (u *up) credentialFor(present map[string][]byte) (map[string][]byte, error) {
	source := u.draft.Tree().Root.Source.Unstructured
	url, auth := u.syncURL(text(source, "spec", "url")), u.target.fluxAuth
	if !hasCredential(auth, url) || text(source, "spec", "provider") == providerGitHub && auth.App == nil {
		return nil, nil
	}
	auth.KnownHosts = knownHostsFor(url, auth.KnownHosts, gitops.AuthFromSecret(present).KnownHosts)
	given, err := auth.SecretData(url)
	if err != nil {
		return nil, err
	}
	if sameCredential(gitops.AuthFromSecret(present), gitops.AuthFromSecret(given)) {
		// Others may have stored more beside it, such as identity.pub.
		if present[sourcesecret.UsernameSecretKey] != nil && auth.Username == "" {
			delete(given, sourcesecret.UsernameSecretKey)
		}
		return given, nil
	}
	values := map[string][]byte{}
	for _, key := range gitops.CredentialKeys {
		if _, stale := present[key]; stale {
			values[key] = nil
		}
	}
	maps.Copy(values, given)
	return values, nil
}

func sameCredential(a, b gitops.Auth) bool {
	return fingerprintOf(a) == fingerprintOf(b) && (a.App == nil) == (b.App == nil) && a.BearerToken == b.BearerToken
}

func fingerprintOf(auth gitops.Auth) string {
	material := auth.Token + auth.BearerToken + string(auth.PrivateKey)
	if auth.App != nil {
		material += auth.App.ID + auth.App.InstallationOwner + string(auth.App.PrivateKey)
	}
	return secrets.Fingerprint([]byte(material))
}

// reconcileGitSecret handles a repository that holds its own credential. Flux
// would put that back over any other, so a dead one has to be replaced in git.
func (u *up) reconcileGitSecret(ctx context.Context) error {
	ref, named := u.gitSecret()
	if !named || !u.followsGit() {
		return nil
	}
	inGit := u.draft.Tree().Find("", kindSecret, ref.Namespace, ref.Name)
	if inGit == nil || inGit.Sealed {
		return nil
	}
	values, err := u.credentialFor(bytesOf(inGit.Unstructured))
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

// isRejected reports whether the host turns a credential down, as opposed to
// accepting it or being out of reach from here.
func (u *up) isRejected(ctx context.Context, auth gitops.Auth) bool {
	u.conceal(auth.Token, auth.BearerToken)
	auth.AllowInsecureHTTP = true // Flux sends it to this address too.
	err := gitops.Readable(ctx, u.syncURL(text(u.draft.Tree().Root.Source.Unstructured, "spec", "url")), auth)
	return errors.Is(err, gitops.ErrAuth) || errors.Is(err, gitops.ErrNotFound)
}

// planGitAuth gives Flux the Secret that it reads the repository with.
func (u *up) planGitAuth(ctx context.Context) (plan.Plan, error) {
	ref, named := u.gitSecret()
	if !named {
		return nil, nil
	}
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

	values, err := u.credentialFor(present)
	if err != nil {
		return nil, err
	}
	if ca := u.target.fluxAuth.CA; live != nil && values == nil && len(ca) > 0 && present[sourcesecret.CACrtSecretKey] == nil && !u.live.syncing() {
		return planSecret(u.cluster, ref, live, map[string][]byte{sourcesecret.CACrtSecretKey: ca}), nil
	}
	if live != nil && len(planSecret(u.cluster, ref, live, values)) == 0 {
		return nil, nil
	}
	if values, err = u.vetCredential(ctx, values); err != nil {
		return nil, err
	}
	return planSecret(u.cluster, ref, live, values), nil
}

// vetCredential is the last look at a credential before it enters the cluster.
func (u *up) vetCredential(ctx context.Context, values map[string][]byte) (map[string][]byte, error) {
	source := u.draft.Tree().Root.Source.Unstructured
	url := u.syncURL(text(source, "spec", "url"))
	public, err := u.isPublic(ctx, url)
	needsApp := text(source, "spec", "provider") == providerGitHub
	switch {
	case err != nil:
		return nil, err
	case public && !needsApp:
		// Git names a Secret, so there has to be one, but it gets no token.
		if u.needsCA(ctx, url) {
			return map[string][]byte{sourcesecret.CACrtSecretKey: u.target.fluxAuth.CA}, nil
		}
		return nil, nil
	case values == nil && needsApp:
		return nil, report.Errorf(report.Refused, "git tells Flux to read %s as a GitHub App, and none is given", url).
			WithHint("pass --github-app-id, --github-app-installation-owner and --github-app-private-key-file")
	case values == nil:
		_, err := u.target.fluxAuth.SecretData(url) // It says what is missing.
		return nil, err
	}
	// What the clone used is proven already.
	if stored := gitops.AuthFromSecret(values); (url.String() != u.url.String() || stored.App != nil) && u.isRejected(ctx, stored) {
		return nil, report.Errorf(report.Refused, "%s rejects the credential that Flux would get", url).
			WithHint("give the deploy key or the GitHub App read access to the repository")
	}
	return values, nil
}
