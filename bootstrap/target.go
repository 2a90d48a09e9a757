package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// RepositoryOptions name the repository, and the cluster in it.
type RepositoryOptions struct {
	URL string
	// Branch defaults to the one that the cluster follows, else the remote's HEAD.
	Branch string
	// Path defaults to the one that the cluster follows, else the repository's
	// only cluster, else clusters/home.
	Path string
	// Auth may hold both a token and a GitHub App. pilotlight then uses the
	// token, and only the App goes into the cluster.
	// Without either, the variable of the host's kind is tried, such as
	// GITHUB_TOKEN, whose token never enters the cluster. Flux gets Auth only if
	// it has no credential that works.
	Auth GitAuth
	// TokenSource names the flag or variable of Auth's token, for the plan.
	TokenSource string
	// FluxToken is the token that Flux is to read with, whatever it has now.
	// pilotlight uses it too if it has no other.
	FluxToken string
	// ReplaceFluxCredential has Up give Flux Auth even if its own credential works.
	ReplaceFluxCredential bool
	// ConfirmHostKeys is asked whether to trust the keys that a scan of an SSH
	// host found. If it is nil, only known keys are trusted.
	ConfirmHostKeys func(ctx context.Context, host string, fingerprints []string) (bool, error)

	// Provider is the kind of host: github, gitlab, gitea or forgejo. It and
	// APIURL may be empty where the address tells them.
	Provider, APIURL string
	// Create has Up create the repository if it is missing: private, unless
	// Public is set. Personal insists that its owner is the token's user.
	Create, Public, Personal bool
	// DeployKey has Up give Flux a read-only SSH key of its own, and keep Auth
	// out of the cluster.
	DeployKey bool

	// AuthorName and AuthorEmail default to those in git's configuration.
	AuthorName, AuthorEmail string
	// SigningKey, if set, is a private OpenPGP or SSH key that signs the commits.
	// SigningKeyID chooses among several OpenPGP keys.
	SigningKey                      []byte
	SigningKeyID, SigningPassphrase string
	// PullRequest sends a commit for review. The command then stops with exit
	// status 4, and finishes the job when it is run after the merge.
	PullRequest bool
}

// target is the cluster and the repository that a command is pointed at.
type target struct {
	narrator
	cluster ClusterOptions
	keys    KeyOptions
	url     git.URL
	host    githost.Host
	// options holds the wishes that need no parsing.
	options RepositoryOptions
	// branch and path are empty unless the user gave them.
	branch, path string
	// ownAuth is for pilotlight's clone and push; fluxAuth is for the cluster.
	ownAuth, fluxAuth git.Auth
	// offer is fluxAuth, with where it came from and whether it replaces one that works.
	offer credential.Offer
	// tokenVariable names where the token was found, if the user gave none.
	tokenVariable string
	// confirmed holds the scanned host keys that the user accepted, by host.
	confirmed map[string][]byte
	signer    git.Signer
}

var badBranch = regexp.MustCompile(`[\p{C}\s~^:?*\[\\]|\.\.|@\{|\$\{|//|^[-/.]|[/.]$|\.lock$`)

func parseTarget(cluster ClusterOptions, repository RepositoryOptions, keys KeyOptions, events report.Sink) (target, error) {
	t := target{narrator: narrator{events}, cluster: cluster, keys: keys, options: repository, ownAuth: repository.Auth, confirmed: map[string][]byte{}}
	t.branch = cmp.Or(branchOf(repository.Branch), repository.Branch)

	var urlErr, pathErr, branchErr error
	t.path, pathErr = parseFolder("--path", repository.Path)
	if badBranch.MatchString(t.branch) {
		branchErr = report.Errorf(report.Usage, "--branch %q is not a name that git allows", t.branch).WithHint("give one such as main")
	}
	if repository.URL == "" {
		urlErr = report.ForWantOf("url", report.Errorf(report.Usage, "no repository is given").
			WithHint("name it with --url or PILOTLIGHT_URL, such as https://github.com/OWNER/fleet"))
	} else {
		t.url, urlErr = git.ParseURL(repository.URL)
	}
	_, tokenInURL := t.url.Credential()
	t.conceal(tokenInURL, t.ownAuth.Token, t.ownAuth.BearerToken, t.ownAuth.Passphrase, repository.FluxToken, repository.SigningPassphrase)
	var accessErr error
	if urlErr == nil {
		accessErr = t.parseAccess()
	}
	signerErr := t.parseSigner()
	return t, errors.Join(urlErr, pathErr, branchErr, accessErr, signerErr)
}

// parseAccess decides which credential pilotlight uses, and which the cluster gets.
func (t *target) parseAccess() (err error) {
	provider, own := t.options.Provider, &t.ownAuth
	if own.App != nil {
		app := *own.App
		app.BaseURL = cmp.Or(app.BaseURL, t.options.APIURL)
		provider, own.App = cmp.Or(provider, providerGitHub), &app
	}
	if t.host, err = githost.Locate(t.url, provider, t.options.APIURL); err != nil {
		return err
	}
	if len(own.PrivateKey) > 0 {
		open := func() error {
			return git.Auth{PrivateKey: own.PrivateKey, Passphrase: own.Passphrase}.Validate(git.URL{})
		}
		if err := t.unlock("--private-key-file", "PILOTLIGHT_PRIVATE_KEY_PASSPHRASE", &own.Passphrase, open); err != nil {
			return err
		}
	}

	given := credential.Given{
		URL: t.url, Auth: *own, TokenSource: t.options.TokenSource,
		FluxToken: t.options.FluxToken, DeployKey: t.options.DeployKey, Replace: t.options.ReplaceFluxCredential,
	}
	if t.offer, err = given.Offer(); err != nil {
		return err
	}
	t.fluxAuth = t.offer.Auth
	t.findToken() // It comes after the offer, which must not hold what it finds.
	switch {
	case !own.HasToken(t.url):
		own.Token = t.options.FluxToken
	case own.Token+own.BearerToken != "":
		own.App = nil
	}
	err = cmp.Or(t.fluxAuth.Validate(t.url), own.Validate(t.url))
	if err == nil && (t.options.Create || t.options.DeployKey) {
		_, err = t.host.Client(*own)
	}
	return err
}

// findToken takes the token that other tools keep for this kind of host.
func (t *target) findToken() {
	variable := t.host.Kind.TokenVariable()
	token := strings.TrimSpace(os.Getenv(variable))
	if token != "" && !t.ownAuth.HasToken(t.url) && (!t.host.Web.IsInsecure() || t.ownAuth.AllowInsecureHTTP) {
		t.conceal(token)
		t.ownAuth.Token, t.tokenVariable = token, variable
	}
}

func (t *target) parseSigner() error {
	o := &t.options
	if len(o.SigningKey) == 0 {
		return nil
	}
	return t.unlock("the signing key", "PILOTLIGHT_SIGNING_KEY_PASSPHRASE", &o.SigningPassphrase, func() (err error) {
		t.signer, err = git.NewSigner(o.SigningKey, o.SigningKeyID, o.SigningPassphrase)
		return err
	})
}

// unlock calls open, and again after asking for the passphrase if it lacked one.
func (t *target) unlock(source, variable string, passphrase *string, open func() error) error {
	err := open()
	locked, worded := errors.AsType[*report.Error](err)
	if !worded || !errors.Is(err, git.ErrPassphrase) || *passphrase != "" {
		return err
	}
	if t.keys.Passphrase == nil {
		return locked.WithHint("set %s, or run the command on a terminal", variable)
	}
	if *passphrase, err = t.keys.Passphrase(source); err != nil {
		return err
	}
	return open()
}

// hasCredential reports whether the user gave one that suits the address.
func hasCredential(auth git.Auth, url git.URL) bool {
	if url.IsSSH() {
		return len(auth.PrivateKey) > 0
	}
	return auth.HasToken(url)
}
