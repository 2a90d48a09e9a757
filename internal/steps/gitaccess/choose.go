package gitaccess

import (
	"context"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// expiryTimeout keeps a courtesy from holding up a recovery.
	expiryTimeout = 5 * time.Second
	// trialTimeout bounds a look at an address that perhaps only the cluster reaches.
	trialTimeout = 15 * time.Second
)

// choice is what becomes of the Secret that Flux reads git with.
type choice struct {
	held   credential.State
	action credential.Action
	// values are those to write, with nil for each key to remove.
	values map[string][]byte
}

func sourceOf(s *pipeline.Snapshot) credential.Source {
	return credential.Source{URL: s.SourceURL(), AsApp: s.Tree().Access().Provider == flux.ProviderGitHub}
}

// needsCredential is false where Flux can read the repository as anyone can.
func needsCredential(ctx context.Context, s *pipeline.Snapshot) (bool, error) {
	source := sourceOf(s)
	public, err := s.IsPublic(ctx, source.URL)
	return !public || source.AsApp, err
}

// choose compares what the user gave with the present data of Flux's Secret.
func choose(ctx context.Context, s *pipeline.Snapshot, present map[string][]byte) (c choice, err error) {
	source, offer, held := sourceOf(s), s.Target.Offer, git.AuthFromSecret(present)
	if !source.Takes(offer.Auth) {
		c.held = stateOf(ctx, s, held)
		c.action = offer.Decide(source, c.held)
		return c, nil
	}
	if offer.Auth.KnownHosts, err = s.Target.HostKeys(ctx, source.URL, held.KnownHosts); err != nil {
		return c, err
	}
	given, err := offer.Auth.SecretData(source.URL)
	if err != nil {
		return c, err
	}
	if credential.Same(held, git.AuthFromSecret(given)) {
		// Others may have stored more beside it, such as identity.pub.
		if present[sourcesecret.UsernameSecretKey] != nil && offer.Auth.Username == "" {
			delete(given, sourcesecret.UsernameSecretKey)
		}
		return choice{held: credential.Working, action: credential.Keep, values: given}, nil
	}

	c.held = stateOf(ctx, s, git.AuthFromSecret(credential.Keeping(present, given)))
	if c.action = offer.Decide(source, c.held); c.action == credential.Keep {
		s.Say(report.Info, "Flux keeps the git credential that it has; --replace-flux-credential gives it yours")
		c.values = credential.Keeping(present, given)
	} else {
		c.values = credential.Replacing(present, given)
	}
	return c, nil
}

// stateOf tries the credential that Flux has, unless the clone has just used it.
func stateOf(ctx context.Context, s *pipeline.Snapshot, held git.Auth) credential.State {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	held.AllowInsecureHTTP = true // Flux sends it to this address too.
	switch source := sourceOf(s); {
	case !source.Takes(held):
		return credential.Missing
	case provenByClone(s, held):
		return credential.Working
	case held.Validate(source.URL) != nil, isRejected(ctx, s, held):
		return credential.Dead
	}
	return credential.Working
}

func provenByClone(s *pipeline.Snapshot, auth git.Auth) bool {
	return s.SourceURL().String() == s.URL.String() && credential.Same(auth, s.Auth)
}

// isRejected reports whether the host turns a credential down, as opposed to
// accepting it or being out of reach from here.
func isRejected(ctx context.Context, s *pipeline.Snapshot, auth git.Auth) bool {
	return git.TurnedDown(TryAsFlux(ctx, s, auth))
}

// TryAsFlux reads the repository at the address that Flux does.
func TryAsFlux(ctx context.Context, s *pipeline.Snapshot, auth git.Auth) error {
	s.Conceal(auth.Token, auth.BearerToken)
	auth.AllowInsecureHTTP = true // Flux sends it to this address too.
	return git.Readable(ctx, s.SourceURL(), auth)
}

// checkBeforeStoring is the last look at a credential before Flux gets it. It completes the host keys in values.
func checkBeforeStoring(ctx context.Context, s *pipeline.Snapshot, values map[string][]byte, replaces bool) (err error) {
	url, stored := s.SourceURL(), git.AuthFromSecret(values)
	if url.IsSSH() {
		if values[sourcesecret.KnownHostsSecretKey], err = s.Target.AllHostKeys(ctx, url, stored.KnownHosts); err != nil {
			return err
		}
	}
	// An App is tried at GitHub's API only where it takes another credential's place.
	if provenByClone(s, stored) || s.Unborn || stored.App != nil && !replaces || !isRejected(ctx, s, stored) {
		return nil
	}
	refusal := report.Errorf(report.Refused, "%s rejects the credential that Flux would get", url).
		WithHint("give that token, key or GitHub App read access to the repository")
	if s.Target.Options.FluxToken != "" {
		return report.ForWantOf(credential.FluxTokenFlag, refusal)
	}
	return refusal
}

// warnOfExpiry asks the host how long the token that Flux reads with after these writes will last.
func warnOfExpiry(ctx context.Context, s *pipeline.Snapshot, writes []report.Change) {
	var auth git.Auth
	switch kind := credential.Named(writes).Kind; {
	case kind == report.OwnToken, kind == report.FluxToken:
		auth = s.Target.Offer.Auth
	case kind == "" && s.URL.Is(flux.SourceURL(s.Live.Source)):
		auth = s.Live.GitAuth
		auth.CA, auth.AllowInsecureHTTP = s.Auth.CA, s.Auth.AllowInsecureHTTP
	}
	if expiry := TokenExpiry(ctx, s, auth); expiry.IsNear(time.Now()) {
		s.Warn(expiry.Describe(time.Now()), expiry.Hint)
	}
}

// TokenExpiry asks the git host when a token for Flux ends. It is zero for any other credential.
func TokenExpiry(ctx context.Context, s *pipeline.Snapshot, auth git.Auth) report.Expiry {
	api, err := s.Target.Host.Client(auth)
	if err != nil || auth.App != nil || !s.Tree().FollowsGit() || !sourceOf(s).Takes(auth) || s.SourceURL().IsSSH() {
		return report.Expiry{}
	}
	ctx, cancel := context.WithTimeout(ctx, expiryTimeout)
	defer cancel()
	return report.Expiry{
		What: "the token that Flux reads git with", At: api.TokenExpiry(ctx),
		Hint: "give Flux a new one with `pilotlight up --flux-token-file FILE`",
	}
}
