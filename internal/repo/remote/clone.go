package remote

import (
	"context"
	"path"
	"strings"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Clone is the repository in memory, and the cluster's place in it. It is safe for concurrent use.
type Clone struct {
	Target *Target
	Git    *git.Repository
	URL    git.URL
	// Auth is the credential that Git was opened with.
	Auth git.Auth
	// Unborn says that the repository is yet to be created.
	Unborn bool
	// FluxURL is the address that Flux gets, unless git names another.
	FluxURL git.URL
	// Path is the cluster's folder, and Clusters lists those of all clusters.
	Path     string
	Clusters func() []string
	// Tip is a branch or tag that ends at the Target's Revision, if one does.
	Tip string
	// Fetch, if set, reads what the cluster's sources take from elsewhere.
	Fetch tree.Fetcher

	reader Reader
	// public remembers, by address, whether the repository is served to anyone.
	public sync.Map
}

// FluxFolder holds the files of the operator and the instance.
func (c *Clone) FluxFolder() string { return path.Join(c.Path, manifests.DefaultNamespace) }

// ClusterName comes from the cluster's folder, or else from its repository.
func (c *Clone) ClusterName() string {
	return path.Base(path.Join(strings.TrimSuffix(c.URL.Path(), ".git"), c.Path))
}

// HostAPI fails for a host that has none, or without a token for it.
func (c *Clone) HostAPI() (*githost.Client, error) { return c.Target.Host.Client(c.Auth) }

// CredentialOrigin says where Auth is from, unless the user has given it.
func (c *Clone) CredentialOrigin() string {
	t := c.Target
	switch own := t.Options.Auth; {
	case t.FoundIn != "" && c.Auth.Token == t.ownAuth.Token && !t.CloneURL().IsSSH():
		return "the token is the one in " + t.FoundIn
	case !own.HasToken(c.URL) && len(own.PrivateKey) == 0 && (c.Auth.HasToken(git.URL{}) || len(c.Auth.PrivateKey) > 0):
		return "pilotlight found no credential of yours, so it tried the one that Flux reads with"
	}
	return ""
}

// SyncURL is the address that Flux reads this repository by: the one that git
// names, if it leads here.
func (c *Clone) SyncURL(inGit string) git.URL {
	named, err := git.ParseURL(inGit)
	switch {
	case err != nil || !named.Same(c.URL):
		return c.FluxURL
	case named.String() == c.URL.String():
		return c.URL // With the token that it may hold.
	}
	return named
}

// IsPublic asks the host once whether it serves the repository to anyone.
func (c *Clone) IsPublic(ctx context.Context, url git.URL) (bool, error) {
	if c.Unborn {
		return c.Target.Options.Public && !url.IsSSH(), nil
	}
	if public, asked := c.public.Load(url.String()); asked {
		return public == true, nil
	}
	public, err := git.Public(ctx, url, withFallback(c.Target.Offer.Auth, c.reader.Auth, url))
	if err == nil {
		c.public.Store(url.String(), public)
	}
	return public, err
}

// NeedsSecret reports whether Flux needs a credential or a CA to read url.
func (c *Clone) NeedsSecret(ctx context.Context, url git.URL) (bool, error) {
	public, err := c.IsPublic(ctx, url)
	if err != nil || !public {
		return true, err
	}
	return c.NeedsCA(ctx, url), nil
}

// NeedsCA reports whether a public repository's host is trusted only through --ca-file.
func (c *Clone) NeedsCA(ctx context.Context, url git.URL) bool {
	if len(c.Target.Offer.Auth.CA) == 0 || url.IsInsecure() {
		return false
	}
	_, err := git.Public(ctx, url, git.Auth{})
	return err != nil
}

// GuessesSSHAddress reports whether a plan has to be made again once the
// repository exists, since only then does its host tell the port.
func (c *Clone) GuessesSSHAddress() bool {
	_, certain := c.Target.Host.UsualSSH()
	return c.Unborn && c.Target.Options.DeployKey && !c.URL.IsSSH() && !certain
}
