// Package remote opens the repository that a command is pointed at. It decides
// which credential, host keys, branch and cluster folder are meant. Start at Parse.
package remote

import (
	"cmp"
	"context"
	"errors"
	"regexp"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Options name the repository, and the cluster in it.
type Options struct {
	URL                             string
	Branch                          string
	Path                            string
	Auth                            git.Auth
	TokenSource                     string
	FluxToken                       string
	ReplaceFluxCredential           bool
	ConfirmHostKeys                 func(ctx context.Context, host string, fingerprints []string) (bool, error)
	Provider, APIURL                string
	Create, Public, Personal        bool
	DeployKey                       bool
	AuthorName, AuthorEmail         string
	SigningKey                      []byte
	SigningKeyID, SigningPassphrase string
	PullRequest                     bool
}

// Target is Options, checked and in one spelling.
type Target struct {
	// Options holds the wishes that need no parsing.
	Options Options
	URL     git.URL
	Host    githost.Host
	// Branch and Path are empty unless the user gave them.
	Branch, Path string
	// Offer is the credential that the cluster may get.
	Offer credential.Offer
	// FoundIn names where pilotlight's own token was found, if the user gave none.
	FoundIn string
	Signer  git.Signer
	// Revision, if set, opens the repository read-only at that ref. An empty one is the branch's head.
	Revision *string

	events report.Sink
	// ownAuth is for pilotlight's clone and push.
	ownAuth git.Auth
	// confirmed holds the scanned host keys that the user accepted, by host.
	confirmed map[string][]byte
}

var badRef = regexp.MustCompile(`[\p{C}\s~^:?*\[\\]|\.\.|@\{|\$\{|//|^[-/.]|[/.]$|\.lock$`)

// IsRefName reports whether git allows a name for a branch or a tag.
func IsRefName(name string) bool { return !badRef.MatchString(name) }

// askFunc asks for the passphrase of a key.
type askFunc = func(source string) (string, error)

// Parse reports every fault that the options have by themselves. askPassphrase may be nil.
func Parse(opts Options, askPassphrase askFunc, events report.Sink) (*Target, error) {
	t := &Target{Options: opts, events: events, ownAuth: opts.Auth, confirmed: map[string][]byte{}}
	t.Branch = cmp.Or(flux.BranchOf(opts.Branch), opts.Branch)

	var urlErr, pathErr, branchErr, accessErr error
	t.Path, pathErr = flux.ParseFolder("--path", opts.Path)
	if !IsRefName(t.Branch) {
		branchErr = report.Errorf(report.Usage, "--branch %q is not a name that git allows", t.Branch).WithHint("give one such as main")
	}
	if opts.URL == "" {
		urlErr = report.ForWantOf("url", report.Errorf(report.Usage, "no repository is given").
			WithHint("name it with --url, such as https://github.com/OWNER/fleet, or run the command in a clone of it"))
	} else {
		t.URL, urlErr = git.ParseURL(opts.URL)
		t.URL = t.URL.WithoutAlias()
	}
	_, tokenInURL := t.URL.Credential()
	events.Conceal(tokenInURL, opts.Auth.Token, opts.Auth.BearerToken, opts.Auth.Passphrase, opts.FluxToken, opts.SigningPassphrase)
	if urlErr == nil {
		accessErr = t.parseAccess(askPassphrase)
	}
	signerErr := t.parseSigner(askPassphrase)
	return t, errors.Join(urlErr, pathErr, branchErr, accessErr, signerErr)
}

// parseAccess decides which credential pilotlight uses, and which the cluster gets.
func (t *Target) parseAccess(ask askFunc) (err error) {
	opts, own := t.Options, &t.ownAuth
	if own.App != nil {
		app := *own.App
		app.BaseURL = cmp.Or(app.BaseURL, opts.APIURL)
		opts.Provider, own.App = cmp.Or(opts.Provider, flux.ProviderGitHub), &app
	}
	if t.Host, err = githost.Locate(t.URL, opts.Provider, opts.APIURL); err != nil {
		return err
	}
	if len(own.PrivateKey) > 0 {
		open := func() error {
			return git.Auth{PrivateKey: own.PrivateKey, Passphrase: own.Passphrase}.Validate(git.URL{})
		}
		if err := unlock("--private-key-file", "PILOTLIGHT_PRIVATE_KEY_PASSPHRASE", &own.Passphrase, ask, open); err != nil {
			return err
		}
	}

	given := credential.Given{
		URL: t.URL, Auth: *own, TokenSource: opts.TokenSource,
		FluxToken: opts.FluxToken, DeployKey: opts.DeployKey, Replace: opts.ReplaceFluxCredential,
	}
	if t.Offer, err = given.Offer(); err != nil {
		return err
	}
	t.findToken() // It comes after the offer, which must not hold what it finds.
	switch {
	case !own.HasToken(t.URL):
		own.Token = opts.FluxToken
	case own.Token+own.BearerToken != "":
		own.App = nil
	}
	err = cmp.Or(t.Offer.Auth.Validate(t.URL), own.Validate(t.URL))
	if err == nil && (opts.Create || opts.DeployKey) {
		_, err = t.Host.Client(*own)
	}
	return err
}

func (t *Target) parseSigner(ask askFunc) error {
	o := &t.Options
	if len(o.SigningKey) == 0 {
		return nil
	}
	return unlock("the signing key", "PILOTLIGHT_SIGNING_KEY_PASSPHRASE", &o.SigningPassphrase, ask, func() (err error) {
		t.Signer, err = git.NewSigner(o.SigningKey, o.SigningKeyID, o.SigningPassphrase)
		return err
	})
}

// unlock calls open, and again after asking for the passphrase if it lacked one.
func unlock(source, variable string, passphrase *string, ask askFunc, open func() error) error {
	err := open()
	locked, worded := errors.AsType[*report.Error](err)
	if !worded || !errors.Is(err, ssh.ErrPassphrase) || *passphrase != "" {
		return err
	}
	if ask == nil {
		return locked.WithHint("set %s, or run the command on a terminal", variable)
	}
	if *passphrase, err = ask(source); err != nil {
		return err
	}
	return open()
}
