package main

import (
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

const gitTokenVariable = "PILOTLIGHT_GIT_TOKEN"

// repositoryFlags are the flags that name a repository and open it.
type repositoryFlags struct {
	opts bootstrap.RepositoryOptions
	app  bootstrap.GitHubApp

	tokenFile, privateKeyFile, knownHostsFile, appKeyFile, caFile string
}

func (f *repositoryFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.opts.URL, "url", "", "the repository's `address`, by HTTPS or SSH")
	flags.StringVar(&f.opts.Branch, "branch", "", "the branch's `name` (default the remote's HEAD; main if it is empty)")
	flags.StringVar(&f.opts.Path, "path", "", "the cluster's `folder` in the repository (default its only one, or clusters/home)")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` with the git token (default "+gitTokenVariable+")")
	flags.StringVar(&f.opts.Auth.Username, "username", "", "the user `name` that goes with the token (default git)")
	flags.StringVar(&f.privateKeyFile, "private-key-file", "", "a `file` with an SSH key for the repository")
	flags.StringVar(&f.knownHostsFile, "known-hosts-file", "", "a `file` with the SSH host's keys (default your known_hosts)")
	flags.StringVar(&f.app.ID, "github-app-id", "", "the `ID` of a GitHub App that reads the repository")
	flags.StringVar(&f.app.InstallationOwner, "github-app-installation-owner", "", "the `account` that the App is installed on")
	flags.StringVar(&f.appKeyFile, "github-app-private-key-file", "", "a `file` with the App's private key")
	flags.StringVar(&f.caFile, "ca-file", "", "a `file` with the CA of the git host")
	flags.BoolVar(&f.opts.Auth.AllowInsecureHTTP, "allow-insecure-http", false, "send the credential over plain HTTP")
}

// read loads the files that the flags name.
func (f *repositoryFlags) read(a *app) (bootstrap.RepositoryOptions, error) {
	opts, app := f.opts, f.app
	errs := make([]error, 5)
	opts.Auth.Token, errs[0] = a.readToken("token-file", f.tokenFile, gitTokenVariable)
	opts.Auth.PrivateKey, errs[1] = a.readText("private-key-file", f.privateKeyFile)
	opts.Auth.KnownHosts, errs[2] = a.readText("known-hosts-file", f.knownHostsFile)
	opts.Auth.CA, errs[3] = a.readText("ca-file", f.caFile)
	app.PrivateKey, errs[4] = a.readText("github-app-private-key-file", f.appKeyFile)
	opts.Auth.Passphrase = os.Getenv("PILOTLIGHT_PRIVATE_KEY_PASSPHRASE")
	if app.ID+app.InstallationOwner+f.appKeyFile != "" {
		opts.Auth.App = &app
	}
	return opts, errors.Join(errs...)
}
