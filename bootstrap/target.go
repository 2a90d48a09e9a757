package bootstrap

import (
	"cmp"
	"errors"
	"regexp"

	"github.com/pilotlight-sh/pilotlight/internal/gitops"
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
	Auth GitAuth
}

// target is the cluster and the repository that a command is pointed at.
type target struct {
	narrator
	cluster ClusterOptions
	keys    KeyOptions
	url     gitops.URL
	// branch and path are empty unless the user gave them.
	branch, path string
	// ownAuth is for pilotlight's clone and push; fluxAuth is for the cluster.
	ownAuth, fluxAuth gitops.Auth
}

var badBranch = regexp.MustCompile(`[\p{C}\s~^:?*\[\\]|\.\.|@\{|\$\{|//|^[-/.]|[/.]$|\.lock$`)

func parseTarget(cluster ClusterOptions, repository RepositoryOptions, keys KeyOptions, events report.Sink) (target, error) {
	t := target{narrator: narrator{events}, cluster: cluster, keys: keys, ownAuth: repository.Auth, fluxAuth: repository.Auth}
	t.branch = cmp.Or(branchOf(repository.Branch), repository.Branch)

	var urlErr, pathErr, branchErr error
	t.path, pathErr = parseFolder("--path", repository.Path)
	if badBranch.MatchString(t.branch) {
		branchErr = report.Errorf(report.Usage, "--branch %q is not a name that git allows", t.branch).WithHint("give one such as main")
	}
	if repository.URL == "" {
		urlErr = usage("no repository is given", "name it with --url or PILOTLIGHT_URL, such as https://github.com/OWNER/fleet")
	} else {
		t.url, urlErr = gitops.ParseURL(repository.URL)
	}
	_, tokenInURL := t.url.Credential()
	t.conceal(tokenInURL, t.ownAuth.Token, t.ownAuth.BearerToken, t.ownAuth.Passphrase)
	if urlErr != nil {
		return t, errors.Join(urlErr, pathErr, branchErr)
	}

	var authErr error
	if t.ownAuth.App != nil && t.ownAuth.Token != "" {
		t.ownAuth.App, t.fluxAuth.Token = nil, ""
		authErr = t.ownAuth.Validate(t.url)
	}
	return t, errors.Join(pathErr, branchErr, cmp.Or(t.fluxAuth.Validate(t.url), authErr))
}

// hasCredential reports whether the user gave one that suits the address.
func hasCredential(auth gitops.Auth, url gitops.URL) bool {
	if url.IsSSH() {
		return len(auth.PrivateKey) > 0
	}
	_, tokenInURL := url.Credential()
	return auth.App != nil || auth.Token+auth.BearerToken+tokenInURL != ""
}
