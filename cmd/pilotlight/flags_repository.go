package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	gitTokenVariable  = "PILOTLIGHT_GIT_TOKEN"
	fluxTokenVariable = "PILOTLIGHT_FLUX_TOKEN"
)

// repositoryFlags are the flags that name a repository, open it and write to it.
type repositoryFlags struct {
	opts  bootstrap.RepositoryOptions
	app   bootstrap.GitHubApp
	flags *pflag.FlagSet

	tokenFile, privateKeyFile, knownHostsFile, appKeyFile, caFile string
	fluxTokenFile, gpgKeyRing, sshSigningKeyFile                  string
	bearer, private                                               bool
}

// add gives a command the flags that it has a use for: some
// never commit, and only up sets a repository up.
func (f *repositoryFlags) add(flags *pflag.FlagSet) {
	f.flags, f.private = flags, true
	f.addAccess(flags)
	if flags.Name() == "up" {
		f.addSetUp(flags)
	}
	if !slices.Contains([]string{"check", "list", "get", "doctor", "kubeconfig"}, flags.Name()) {
		f.addCommit(flags)
	} else {
		flags.Bool("yes", false, "accept the keys of an SSH host that is not known yet")
	}
}

func (f *repositoryFlags) addAccess(flags *pflag.FlagSet) {
	flags.StringVar(&f.opts.URL, "url", "", "the repository's `address`, by HTTPS or SSH (default the cluster's, or that of the clone you are in)")
	flags.StringVar(&f.opts.Branch, "branch", "", "the branch's `name` (default the one that Flux follows, or the repository's default one)")
	flags.StringVar(&f.opts.Path, "path", "", "the cluster's `folder` in the repository (default the one that Flux follows, the only one, or clusters/home)")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` with the git token (or set "+gitTokenVariable+"); without one, git's credential helper is asked")
	flags.StringVar(&f.opts.Auth.Username, "username", "", "the user `name` that goes with the token (default git)")
	flags.BoolVar(&f.bearer, "with-bearer-token", false, "send the token as a bearer token, not as a password")
	flags.StringVar(&f.privateKeyFile, "private-key-file", "", "a `file` with an SSH key for the repository")
	flags.StringVar(&f.knownHostsFile, "known-hosts-file", "", "a `file` with the SSH host's keys (default your known_hosts, then a scan)")
	flags.StringVar(&f.app.ID, "github-app-id", "", "the `ID` of a GitHub App that reads the repository")
	flags.StringVar(&f.app.InstallationOwner, "github-app-installation-owner", "", "the `account` that the App is installed on")
	flags.StringVar(&f.appKeyFile, "github-app-private-key-file", "", "a `file` with the App's private key")
	flags.StringVar(&f.opts.Provider, "git-provider", "", "the `kind` of a self-hosted git host: github, gitlab, gitea, forgejo")
	flags.StringVar(&f.opts.APIURL, "git-api-url", "", "the `address` of the git host's API (default the usual one for its kind)")
	flags.StringVar(&f.caFile, "ca-file", "", "a `file` with the CA of the git host")
	flags.BoolVar(&f.opts.Auth.AllowInsecureHTTP, "allow-insecure-http", false, "send the credential over plain HTTP")
}

func (f *repositoryFlags) addSetUp(flags *pflag.FlagSet) {
	flags.BoolVar(&f.opts.Create, "create-repository", false, "create the repository if it is missing")
	flags.BoolVar(&f.private, "private", true, "make a new repository private")
	flags.BoolVar(&f.opts.Personal, "personal", false, "create it only if its owner is the token's user")
	flags.BoolVar(&f.opts.DeployKey, "deploy-key", false, "give Flux a read-only SSH key, and keep your token out of the cluster")
	flags.StringVar(&f.fluxTokenFile, credential.FluxTokenFlag, "", "a `file` with a read-only token that Flux gets in place of yours (or set "+fluxTokenVariable+")")
	flags.BoolVar(&f.opts.ReplaceFluxCredential, "replace-flux-credential", false, "give Flux your token, key or App even if its own credential works")
}

func (f *repositoryFlags) addCommit(flags *pflag.FlagSet) {
	flags.StringVar(&f.opts.AuthorName, "author-name", "", "the commit author's `name` (default git's user.name)")
	flags.StringVar(&f.opts.AuthorEmail, "author-email", "", "the commit author's `address` (default git's user.email)")
	flags.StringVar(&f.gpgKeyRing, "gpg-key-ring", "", "a `file` with an OpenPGP key that signs the commit")
	flags.StringVar(&f.opts.SigningKeyID, "gpg-key-id", "", "the `ID` of that key, if the file has several")
	flags.StringVar(&f.sshSigningKeyFile, "ssh-signing-key-file", "", "a `file` with an SSH key that signs the commit")
	flags.BoolVar(&f.opts.PullRequest, "pull-request", false, "send the commit for review, and exit with 4 until it is merged")
}

// read loads the files that the flags name.
func (f *repositoryFlags) read(a *app) (bootstrap.RepositoryOptions, error) {
	opts, app := f.opts, f.app
	errs := make([]error, 7)
	opts.Auth.Token, errs[0] = a.readToken("token-file", f.tokenFile, gitTokenVariable)
	opts.Auth.PrivateKey, errs[1] = a.readKeyText("private-key-file", f.privateKeyFile)
	opts.Auth.KnownHosts, errs[2] = a.readKeyText("known-hosts-file", f.knownHostsFile)
	opts.Auth.CA, errs[3] = a.readKeyText("ca-file", f.caFile)
	app.PrivateKey, errs[4] = a.readKeyText("github-app-private-key-file", f.appKeyFile)
	opts.SigningKey, errs[5] = f.readSigningKey(a)
	if f.flags.Lookup(credential.FluxTokenFlag) != nil {
		opts.FluxToken, errs[6] = a.readToken(credential.FluxTokenFlag, f.fluxTokenFile, fluxTokenVariable)
	}
	if opts.TokenSource = "--token-file"; f.tokenFile == "" || a.fromConfig["token-file"] && os.Getenv(gitTokenVariable) != "" {
		opts.TokenSource = gitTokenVariable
	}
	opts.Auth.Passphrase = os.Getenv("PILOTLIGHT_PRIVATE_KEY_PASSPHRASE")
	opts.SigningPassphrase = os.Getenv("PILOTLIGHT_SIGNING_KEY_PASSPHRASE")
	if app.ID+app.InstallationOwner+f.appKeyFile != "" {
		opts.Auth.App = &app
	}
	if f.bearer {
		if opts.Auth.Token == "" && errs[0] == nil {
			errs[0] = report.Errorf(report.Usage, "--with-bearer-token has no token to send").WithHint("pass one with --token-file or %s", gitTokenVariable)
		}
		opts.Auth.Token, opts.Auth.BearerToken = "", opts.Auth.Token
	}
	opts.Public = !f.private
	yes, _ := f.flags.GetBool("yes") // A command without the flag has no such answer.
	opts.ConfirmHostKeys = a.confirmHostKeys(yes)
	return opts, errors.Join(errs...)
}

func (f *repositoryFlags) readSigningKey(a *app) ([]byte, error) {
	switch {
	case f.gpgKeyRing != "" && f.sshSigningKeyFile != "":
		return nil, report.Errorf(report.Usage, "--gpg-key-ring and --ssh-signing-key-file are both given").WithHint("a commit takes one signature; leave one out")
	case f.gpgKeyRing != "":
		return a.readFile("gpg-key-ring", f.gpgKeyRing)
	case f.opts.SigningKeyID != "":
		return nil, report.Errorf(report.Usage, "--gpg-key-id needs --gpg-key-ring").WithHint("export the key to a file with `gpg --export-secret-keys KEY-ID`")
	}
	return a.readText("ssh-signing-key-file", f.sshSigningKeyFile)
}

// confirmHostKeys is nil where nobody has answered, or is there to.
func (a *app) confirmHostKeys(yes bool) func(context.Context, string, []string) (bool, error) {
	if !yes && !a.ui.Interactive() {
		return nil
	}
	trusted := map[string]bool{}
	return func(ctx context.Context, host string, fingerprints []string) (_ bool, err error) {
		if !yes {
			question := host + " shows these host keys:\n  " + strings.Join(fingerprints, "\n  ") + "\nAre they the ones that it publishes?"
			if !trusted[question] {
				trusted[question], err = a.ui.Confirm(ctx, question)
			}
			return trusted[question], err
		}
		for _, fingerprint := range fingerprints {
			a.ui.Event(report.Message{Level: report.Info, Text: "trusting the host key of " + host + ": " + fingerprint})
		}
		return true, nil
	}
}
