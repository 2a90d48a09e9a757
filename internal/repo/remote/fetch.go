package remote

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func agentAvailable() bool { return os.Getenv("SSH_AUTH_SOCK") != "" }

// CloneURL is the address that pilotlight itself uses. With a token and no key,
// that is HTTPS also where Flux reads by SSH.
func (t *Target) CloneURL() git.URL {
	keyless := len(t.ownAuth.PrivateKey) == 0 && (t.Options.DeployKey || !agentAvailable())
	if keyless && t.Host.Kind != "" && t.ownAuth.HasToken(t.URL) {
		return t.Host.Web
	}
	return t.URL
}

// Fetch clones a branch, and also returns the credential that it used, even if
// that failed. held is what the cluster reads this repository with.
func (t *Target) Fetch(ctx context.Context, branch string, held git.Auth) (*git.Repository, git.Auth, error) {
	url := t.CloneURL()
	repo, auth, err := t.fetchBy(ctx, url, branch, t.ownAuth, held)
	if t.FoundIn == "" || url.IsSSH() {
		return repo, auth, err
	}
	refusal, worded := errors.AsType[*report.Error](err)
	if !worded || !git.TurnedDown(err) {
		t.events.Say(report.Info, "using the token in %s", t.FoundIn)
		return repo, auth, err
	}
	// A token that was only found must not spoil a run that works without it.
	if without := t.ownAuth; !t.URL.IsSSH() || len(held.PrivateKey) > 0 || t.FoundIn == credential.Helper {
		without.Username, without.Token = t.Options.Auth.Username, t.Options.FluxToken
		if repo, without, err := t.fetchBy(ctx, t.URL, branch, without, held); err == nil {
			t.events.Say(report.Info, "the token in %s does not open the repository, so it is not used", t.FoundIn)
			return repo, without, nil
		}
	}
	return nil, auth, refusal.WithDetails("the token is the one in " + t.FoundIn)
}

func (t *Target) fetchBy(ctx context.Context, url git.URL, branch string, given, held git.Auth) (_ *git.Repository, auth git.Auth, err error) {
	auth = withFallback(given, held, url)
	if auth.KnownHosts, err = t.HostKeys(ctx, url, held.KnownHosts); err != nil {
		return nil, auth, err
	}
	if url.IsSSH() && len(given.PrivateKey) == 0 && len(held.PrivateKey) > 0 {
		// The user's own keys come first, since the cluster's can mostly only read.
		auth.PrivateKey, auth.Passphrase = nil, ""
		if repo, err := git.Clone(ctx, url, branch, auth); !git.TurnedDown(err) {
			return repo, auth, err
		}
		auth.PrivateKey, auth.Passphrase = held.PrivateKey, held.Passphrase
	}
	repo, err := git.Clone(ctx, url, branch, auth)
	if errors.Is(err, git.ErrUnknownAuthority) && len(auth.CA) == 0 {
		if auth.CA = git.ConfiguredCA(ctx, url); auth.CA != nil {
			t.ownAuth.CA, t.Offer.Auth.CA = auth.CA, auth.CA // Flux needs it too.
			repo, err = git.Clone(ctx, url, branch, auth)
		}
	}
	return repo, auth, err
}

// withFallback fills in what the user did not give from what the cluster reads
// this repository with, so that a re-run needs no credential.
func withFallback(auth, held git.Auth, url git.URL) git.Auth {
	if !url.IsSSH() && !auth.HasToken(url) && held.HasToken(url) {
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

// DescribeHead names the branch and its commit.
func DescribeHead(repo *git.Repository) string {
	if repo.Head() == "" {
		return repo.Branch() + " is empty"
	}
	return fmt.Sprintf("%s at %.8s", repo.Branch(), repo.Head())
}
