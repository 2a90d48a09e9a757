package bootstrap

import (
	"context"
	"errors"
	"os"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// turnedDown reports whether the host answered, and does not show the repository.
func turnedDown(err error) bool {
	return errors.Is(err, git.ErrAuth) || errors.Is(err, git.ErrNotFound)
}

func agentAvailable() bool { return os.Getenv("SSH_AUTH_SOCK") != "" }

// cloneURL is the address that pilotlight itself uses. With a token and no key,
// that is HTTPS also where Flux reads by SSH.
func (t target) cloneURL() git.URL {
	keyless := len(t.ownAuth.PrivateKey) == 0 && (t.options.DeployKey || !agentAvailable())
	if keyless && t.host.Kind != "" && t.ownAuth.HasToken(t.url) {
		return t.host.Web
	}
	return t.url
}

// clone also returns the credential that it used, even if that failed. held is
// what the cluster reads this repository with.
func (t target) clone(ctx context.Context, held git.Auth) (*git.Repository, git.Auth, error) {
	url := t.cloneURL()
	repo, auth, err := t.cloneBy(ctx, url, t.ownAuth, held)
	if t.tokenVariable == "" || url.IsSSH() {
		return repo, auth, err
	}
	refusal, worded := errors.AsType[*report.Error](err)
	if !worded || !turnedDown(err) {
		t.say(report.Info, "using the token in %s", t.tokenVariable)
		return repo, auth, err
	}
	// A token that was only found must not spoil a run that works without it.
	if without := t.ownAuth; !t.url.IsSSH() || len(held.PrivateKey) > 0 {
		without.Token = t.options.FluxToken
		if repo, without, err := t.cloneBy(ctx, t.url, without, held); err == nil {
			t.say(report.Info, "%s does not open the repository, and is left aside", t.tokenVariable)
			return repo, without, nil
		}
	}
	return nil, auth, refusal.WithDetails("the token is the one in " + t.tokenVariable)
}

func (t target) cloneBy(ctx context.Context, url git.URL, given, held git.Auth) (_ *git.Repository, auth git.Auth, err error) {
	auth = withFallback(given, held, url)
	if auth.KnownHosts, err = t.hostKeys(ctx, url, held.KnownHosts); err != nil {
		return nil, auth, err
	}
	repo, err := git.Clone(ctx, url, t.branch, auth)
	return repo, auth, err
}

// withFallback fills in what the user did not give from what the cluster reads
// this repository with, so that a re-run needs no credential.
func withFallback(auth, held git.Auth, url git.URL) git.Auth {
	if !hasCredential(auth, url) && hasCredential(held, url) && !url.IsSSH() {
		auth.Username, auth.Token, auth.BearerToken, auth.App = held.Username, held.Token, held.BearerToken, held.App
		auth.AllowInsecureHTTP = true // Flux already sends it to this address.
	}
	if len(auth.PrivateKey) == 0 && url.IsSSH() && !agentAvailable() {
		auth.PrivateKey, auth.Passphrase = held.PrivateKey, held.Passphrase
	}
	if len(auth.CA) == 0 {
		auth.CA = held.CA
	}
	auth.KnownHosts = knownHostKeys(url, auth.KnownHosts, held.KnownHosts)
	return auth
}
