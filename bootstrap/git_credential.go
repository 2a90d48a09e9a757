package bootstrap

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"

	"github.com/pilotlight-sh/pilotlight/internal/gitops"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// credentialFor gives the values that let Flux read the repository with what
// the user gave, and nil for each key of another kind of credential. It gives
// nothing if the user gave nothing that suits.
func (u *up) credentialFor(ctx context.Context, present map[string][]byte) (map[string][]byte, error) {
	source := u.draft.Tree().Root.Source.Unstructured
	url, auth, held := u.sourceURL(), u.target.fluxAuth, gitops.AuthFromSecret(present)
	if !hasCredential(auth, url) || text(source, "spec", "provider") == providerGitHub && auth.App == nil {
		return nil, nil
	}
	// A token that was only found may be short-lived, or may do far more than Flux needs.
	if u.target.tokenVariable != "" && !url.IsSSH() && held.HasToken(gitops.URL{}) && !u.isRejected(ctx, held) {
		return nil, nil
	}
	var err error
	if auth.KnownHosts, err = u.target.hostKeys(ctx, url, held.KnownHosts); err != nil {
		return nil, err
	}
	given, err := auth.SecretData(url)
	if err != nil {
		return nil, err
	}
	if sameCredential(held, gitops.AuthFromSecret(given)) {
		// Others may have stored more beside it, such as identity.pub.
		if present[sourcesecret.UsernameSecretKey] != nil && auth.Username == "" {
			delete(given, sourcesecret.UsernameSecretKey)
		}
		return given, nil
	}
	return replacing(present, given), nil
}

// replacing adds to a credential the removal of whatever is left of another.
func replacing(present, given map[string][]byte) map[string][]byte {
	values := map[string][]byte{}
	for _, key := range gitops.CredentialKeys {
		if _, stale := present[key]; stale {
			values[key] = nil
		}
	}
	maps.Copy(values, given)
	return values
}

func sameCredential(a, b gitops.Auth) bool {
	return fingerprintOf(a) == fingerprintOf(b) && (a.App == nil) == (b.App == nil) && a.BearerToken == b.BearerToken
}

func fingerprintOf(auth gitops.Auth) string {
	material := auth.Token + auth.BearerToken + string(auth.PrivateKey)
	if auth.App != nil {
		material += auth.App.ID + auth.App.InstallationOwner + string(auth.App.PrivateKey)
	}
	return secrets.Fingerprint([]byte(strings.TrimSpace(material)))
}

// isRejected reports whether the host turns a credential down, as opposed to
// accepting it or being out of reach from here.
func (u *up) isRejected(ctx context.Context, auth gitops.Auth) bool {
	return turnedDown(u.tryAsFlux(ctx, auth))
}

// tryAsFlux reads the repository at the address that Flux does.
func (u *up) tryAsFlux(ctx context.Context, auth gitops.Auth) error {
	u.conceal(auth.Token, auth.BearerToken)
	auth.AllowInsecureHTTP = true // Flux sends it to this address too.
	return gitops.Readable(ctx, u.sourceURL(), auth)
}

// vetCredential is the last look at a credential before it enters the cluster.
func (u *up) vetCredential(ctx context.Context, values map[string][]byte, replaces bool) (map[string][]byte, error) {
	source, url := u.draft.Tree().Root.Source.Unstructured, u.sourceURL()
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
	stored := gitops.AuthFromSecret(values)
	if url.IsSSH() {
		if values[sourcesecret.KnownHostsSecretKey], err = u.target.allHostKeys(ctx, url, stored.KnownHosts); err != nil {
			return nil, err
		}
	}
	// What the clone used is proven already. An App is tried at GitHub's API only
	// where it takes another credential's place.
	proven := url.String() == u.url.String() && sameCredential(stored, u.auth)
	if !proven && !u.unborn && (stored.App == nil || replaces) && u.isRejected(ctx, stored) {
		return nil, report.Errorf(report.Refused, "%s rejects the credential that Flux would get", url).
			WithHint("give that token, key or GitHub App read access to the repository")
	}
	return values, nil
}

const (
	tokenNotice = 30 * 24 * time.Hour
	// expiryTimeout keeps a courtesy from holding up a recovery.
	expiryTimeout = 5 * time.Second
)

// warnOfExpiry asks the host how long the token that Flux reads with will last.
func (u *up) warnOfExpiry(ctx context.Context) {
	url, auth, held := u.sourceURL(), u.target.fluxAuth, u.live.gitAuth
	if u.target.tokenVariable != "" && held.HasToken(gitops.URL{}) && sameRepository(u.url, text(u.live.source, "spec", "url")) {
		auth = held
	} else if !auth.HasToken(url) {
		auth = u.auth
	}
	client, err := u.target.host.Client(auth)
	if err != nil || auth.App != nil || url.IsSSH() || !u.followsGit() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, expiryTimeout)
	defer cancel()
	if expiry := client.TokenExpiry(ctx); !expiry.IsZero() && time.Until(expiry) < tokenNotice {
		u.warn(fmt.Sprintf("the token that Flux reads git with expires on %s", expiry.UTC().Format(time.DateOnly)),
			"run `pilotlight up` with a new one before then, or move to a key that does not expire with --deploy-key --update")
	}
}
