package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
)

// syncURL is the address that Flux reads this repository by: the one that git
// names, if it leads here.
func (u *up) syncURL(inGit string) git.URL {
	named, err := git.ParseURL(inGit)
	switch {
	case err != nil || !named.Same(u.url):
		return u.fluxURL
	case named.String() == u.url.String():
		return u.url // With the token that it may hold.
	}
	return named
}

// sourceURL is the address of the root's source, with the commit.
func (u *up) sourceURL() git.URL {
	return u.syncURL(text(u.draft.Tree().Root.Source.Unstructured, "spec", "url"))
}

// printableURL leaves out a password that someone committed.
func printableURL(address string) string {
	if parsed, err := git.ParseURL(address); err == nil {
		return parsed.String()
	}
	return "an address that Flux cannot use"
}

// isPublic asks the host once whether it serves the repository to anyone.
func (u *up) isPublic(ctx context.Context, url git.URL) (bool, error) {
	if u.unborn {
		return u.target.options.Public && !url.IsSSH(), nil
	}
	if public, asked := u.public[url.String()]; asked {
		return public, nil
	}
	public, err := git.Public(ctx, url, withFallback(u.target.offer.Auth, u.live.gitAuth, url))
	if err == nil {
		u.public[url.String()] = public
	}
	return public, err
}

// needsSecret reports whether Flux needs a credential or a CA to read url.
func (u *up) needsSecret(ctx context.Context, url git.URL) (bool, error) {
	public, err := u.isPublic(ctx, url)
	if err != nil || !public {
		return true, err
	}
	return u.needsCA(ctx, url), nil
}

// needsCA reports whether a public repository's host is trusted only through --ca-file.
func (u *up) needsCA(ctx context.Context, url git.URL) bool {
	if len(u.target.offer.Auth.CA) == 0 || url.IsInsecure() {
		return false
	}
	_, err := git.Public(ctx, url, git.Auth{})
	return err != nil
}
