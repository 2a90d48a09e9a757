package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// DefaultPath is the folder of a repository's first cluster.
const DefaultPath = "clusters/home"

// Reader is a cluster's Flux, as far as it reads git. The zero value reads nothing.
type Reader struct {
	flux.Following
	Auth git.Auth
}

// Complete lends the reader's branch and credential to options for its repository.
// They must be for a command that stores nothing.
func (r Reader) Complete(opts Options) Options {
	if url, err := git.ParseURL(opts.URL); err == nil && url.Is(r.URL) {
		opts.Branch, opts.Auth = cmp.Or(opts.Branch, r.Branch), withFallback(opts.Auth, r.Auth, url)
	}
	return opts
}

// Open clones the repository. reader gives the cluster's Flux, which has the
// defaults for the credential, the branch and the path; it is called as late as
// possible, so that the cluster can be read meanwhile.
func (t *Target) Open(ctx context.Context, reader func() Reader) (*Clone, error) {
	c := &Clone{Target: t, URL: t.URL, FluxURL: t.URL}
	return c, t.events.Track("Read the repository", func() (string, error) {
		if err := c.open(ctx, reader); err != nil {
			return "", err
		}
		if t.Revision != nil && c.Git.Head() != "" {
			return fmt.Sprintf("%s, commit %.8s, path %s", c.URL, c.Git.Head(), c.Path), nil
		}
		return fmt.Sprintf("%s, %s, path %s", c.URL, DescribeHead(c.Git), c.Path), nil
	})
}

func (c *Clone) open(ctx context.Context, reader func() Reader) error {
	t := c.Target
	var held git.Auth
	if (t.URL.IsSSH() || t.FoundIn != "" || !t.ownAuth.HasToken(t.URL)) && t.URL.Is(reader().URL) {
		held = reader().Auth
	}
	err := c.fetch(ctx, t.Branch, held)
	if errors.Is(err, git.ErrUnknownAuthority) && len(held.CA) == 0 && t.URL.Is(reader().URL) && len(reader().Auth.CA) > 0 {
		held.CA = reader().Auth.CA
		err = c.fetch(ctx, t.Branch, held)
	}
	if err != nil {
		return err
	}

	c.reader, c.Path = reader(), t.Path
	if t.URL.Is(c.reader.URL) {
		c.Path = cmp.Or(t.Path, c.reader.Path)
		if branch := c.reader.Branch; t.Branch == "" && branch != "" && branch != c.Git.Branch() {
			if err := c.fetch(ctx, branch, held); err != nil {
				return err
			}
		}
	}
	return errors.Join(c.choosePath(), c.findSSHAddress(ctx), c.checkSpelling(ctx))
}

func (c *Clone) fetch(ctx context.Context, branch string, held git.Auth) (err error) {
	t := c.Target
	c.Git, c.Auth, err = t.Fetch(ctx, branch, held)
	if t.Options.Create && git.TurnedDown(err) {
		err = c.expectRepository(ctx, branch, err)
	}
	if err == nil && t.Revision != nil {
		c.Git, c.Tip, err = c.Git.At(ctx, *t.Revision)
	}
	if err != nil {
		return err
	}
	files := c.Git.FS()
	c.Clusters = sync.OnceValue(func() []string { return tree.Clusters(files) })
	return nil
}

// expectRepository stands an empty repository in for one that could not be
// cloned, if the host's API agrees that it is missing.
func (c *Clone) expectRepository(ctx context.Context, branch string, cloneErr error) error {
	api, err := c.HostAPI()
	if err != nil {
		return err
	}
	if exists, err := api.Exists(ctx); exists || err != nil {
		return cmp.Or(err, cloneErr)
	}
	c.Unborn = true
	c.Git, err = git.Unborn(c.Target.CloneURL(), branch, c.Auth)
	return err
}

func (c *Clone) choosePath() error {
	if c.Path != "" {
		return nil
	}
	switch clusters := c.Clusters(); len(clusters) {
	case 0:
		c.Path = DefaultPath
	case 1:
		c.Path = clusters[0]
	default:
		return report.ForWantOf("path", report.Errorf(report.Usage, "the repository defines several clusters").
			WithDetails(clusters...).WithHint("choose one with --path, or run the command in its folder of a clone"))
	}
	return nil
}

// findSSHAddress gives Flux the address that a deploy key works at.
func (c *Clone) findSSHAddress(ctx context.Context) error {
	t := c.Target
	if !t.Options.DeployKey || t.URL.IsSSH() {
		return nil
	}
	if c.Unborn {
		c.FluxURL, _ = t.Host.UsualSSH()
		return nil
	}
	// An address that works stays, even if the host announces another.
	if present, err := git.ParseURL(c.reader.URL); err == nil && present.IsSSH() && present.Same(t.URL) {
		c.FluxURL = present
		return nil
	}
	api, err := c.HostAPI()
	if err == nil {
		c.FluxURL, err = api.SSH(ctx)
	}
	return err
}

// checkSpelling refuses a cluster that follows a name which differs only in
// case, at a host that keeps the two apart, as a plain SSH server does.
func (c *Clone) checkSpelling(ctx context.Context) error {
	t := c.Target
	other, _ := git.ParseURL(c.reader.URL)
	if !t.URL.Is(c.reader.URL) || other.Path() == t.URL.Path() || t.Host.Kind != "" || t.Revision != nil {
		return nil
	}
	twin, err := git.Clone(ctx, t.URL.SpelledAs(other), c.Git.Branch(), c.Auth)
	if err == nil && twin.Head() == c.Git.Head() || err != nil && report.CodeOf(err) != report.Refused {
		return err
	}
	return report.Errorf(report.Refused, "the cluster follows %s, which this host keeps apart from %s", other, t.URL).
		WithHint("spell --url as the cluster does, or choose another cluster with --context")
}
