package bootstrap

import (
	"context"
	"fmt"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	tokenNotice = 30 * 24 * time.Hour
	// expiryTimeout keeps a courtesy from holding up a recovery.
	expiryTimeout = 5 * time.Second
	// trialTimeout bounds a look at an address that perhaps only the cluster reaches.
	trialTimeout = 15 * time.Second
)

// credentialChoice is what becomes of the Secret that Flux reads git with.
type credentialChoice struct {
	held   credential.State
	action credential.Action
	// values are those to write, with nil for each key to remove.
	values map[string][]byte
}

func (u *up) fluxSource() credential.Source {
	return credential.Source{URL: u.sourceURL(), AsApp: text(u.draft.Tree().Root.Source.Unstructured, "spec", "provider") == providerGitHub}
}

// chooseCredential compares what the user gave with the present data of Flux's Secret.
func (u *up) chooseCredential(ctx context.Context, present map[string][]byte) (choice credentialChoice, err error) {
	source, offer, held := u.fluxSource(), u.target.offer, git.AuthFromSecret(present)
	if !source.Takes(offer.Auth) {
		choice.held = u.stateOf(ctx, source, held)
		choice.action = offer.Decide(source, choice.held)
		return choice, nil
	}
	if offer.Auth.KnownHosts, err = u.target.hostKeys(ctx, source.URL, held.KnownHosts); err != nil {
		return choice, err
	}
	given, err := offer.Auth.SecretData(source.URL)
	if err != nil {
		return choice, err
	}
	if credential.Same(held, git.AuthFromSecret(given)) {
		// Others may have stored more beside it, such as identity.pub.
		if present[sourcesecret.UsernameSecretKey] != nil && offer.Auth.Username == "" {
			delete(given, sourcesecret.UsernameSecretKey)
		}
		return credentialChoice{held: credential.Working, action: credential.Keep, values: given}, nil
	}
	choice.held = u.stateOf(ctx, source, git.AuthFromSecret(credential.Keeping(present, given)))
	if choice.action = offer.Decide(source, choice.held); choice.action == credential.Keep {
		u.say(report.Info, "Flux keeps the git credential that it has; --replace-flux-credential gives it yours")
		choice.values = credential.Keeping(present, given)
	} else {
		choice.values = credential.Replacing(present, given)
	}
	return choice, nil
}

// stateOf tries the credential that Flux has, unless the clone has just used it.
func (u *up) stateOf(ctx context.Context, source credential.Source, held git.Auth) credential.State {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	held.AllowInsecureHTTP = true // Flux sends it to this address too.
	switch {
	case !source.Takes(held):
		return credential.Missing
	case u.provenByClone(source.URL, held):
		return credential.Working
	case held.Validate(source.URL) != nil, u.isRejected(ctx, held):
		return credential.Dead
	}
	return credential.Working
}

func (u *up) provenByClone(url git.URL, auth git.Auth) bool {
	return url.String() == u.url.String() && credential.Same(auth, u.auth)
}

// isRejected reports whether the host turns a credential down, as opposed to
// accepting it or being out of reach from here.
func (u *up) isRejected(ctx context.Context, auth git.Auth) bool {
	return turnedDown(u.tryAsFlux(ctx, auth))
}

// tryAsFlux reads the repository at the address that Flux does.
func (u *up) tryAsFlux(ctx context.Context, auth git.Auth) error {
	u.conceal(auth.Token, auth.BearerToken)
	auth.AllowInsecureHTTP = true // Flux sends it to this address too.
	return git.Readable(ctx, u.sourceURL(), auth)
}

// vetCredential is the last look at a credential before Flux gets it. It
// completes the host keys in values.
func (u *up) vetCredential(ctx context.Context, values map[string][]byte, replaces bool) (err error) {
	url, stored := u.sourceURL(), git.AuthFromSecret(values)
	if url.IsSSH() {
		if values[sourcesecret.KnownHostsSecretKey], err = u.target.allHostKeys(ctx, url, stored.KnownHosts); err != nil {
			return err
		}
	}
	// An App is tried at GitHub's API only where it takes another credential's place.
	if u.provenByClone(url, stored) || u.unborn || stored.App != nil && !replaces || !u.isRejected(ctx, stored) {
		return nil
	}
	refusal := report.Errorf(report.Refused, "%s rejects the credential that Flux would get", url).
		WithHint("give that token, key or GitHub App read access to the repository")
	if u.target.options.FluxToken != "" {
		return report.ForWantOf(credential.FluxTokenFlag, refusal)
	}
	return refusal
}

// warnOfExpiry asks the host how long the token that Flux reads with after these writes will last.
func (u *up) warnOfExpiry(ctx context.Context, writes []Change) {
	var auth git.Auth
	switch kind := credential.Named(writes).Kind; {
	case kind == report.OwnToken, kind == report.FluxToken:
		auth = u.target.offer.Auth
	case kind == "" && sameRepository(u.url, text(u.live.source, "spec", "url")):
		auth = u.live.gitAuth
		auth.CA, auth.AllowInsecureHTTP = u.auth.CA, u.auth.AllowInsecureHTTP
	}
	client, err := u.target.host.Client(auth)
	if err != nil || auth.App != nil || !u.followsGit() || !u.fluxSource().Takes(auth) || u.sourceURL().IsSSH() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, expiryTimeout)
	defer cancel()
	if expiry := client.TokenExpiry(ctx); !expiry.IsZero() && time.Until(expiry) < tokenNotice {
		u.warn(fmt.Sprintf("the token that Flux reads git with expires on %s", expiry.UTC().Format(time.DateOnly)),
			"give it a new one before then, with `pilotlight up --flux-token-file FILE`")
	}
}
