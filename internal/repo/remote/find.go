package remote

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Clues are what a command that was given no address can go by.
type Clues struct {
	// Context names the cluster, and Followed is what its Flux reads. Either may be empty.
	Context  string
	Followed flux.Following
	Clone    Local
}

// Find fills in the address, and perhaps the branch and the path, and says where
// they are from. The address stays empty if no clue gives one.
func (c Clues) Find(opts Options, events report.Sink) (Options, error) {
	path, err := flux.ParseFolder("--path", opts.Path)
	if err != nil {
		return opts, err
	}
	if followed, err := git.ParseURL(c.Followed.URL); err == nil {
		return c.fromCluster(followed, path, opts, events)
	}
	return c.fromClone(path, opts, events)
}

// fromCluster refuses a clone that stands for another cluster, since either of
// the two may be the mistake. A clone of some other project says nothing.
func (c Clues) fromCluster(followed git.URL, path string, opts Options, events report.Sink) (Options, error) {
	clone, how := c.Clone, "which the cluster of context "+c.Context+" follows"
	disagree := func(what, inCluster, inClone, flag string) error {
		return report.Errorf(report.Refused, "the cluster of context %s and the clone in %s disagree about the %s", c.Context, clone.Root, what).
			WithDetails("the cluster follows: "+inCluster, "the clone is for:    "+inClone).
			WithHint("if you mean another cluster, choose it with --context; if you mean this one, add `%s %s`", flag, inCluster)
	}
	if clone.isCloneOf(followed) {
		how += ", as this clone does"
		if here, found := clone.cluster(""); found && path == "" && here.Path != c.Followed.Path {
			return opts, disagree("cluster's folder", c.Followed.Path, here.Path, "--path")
		}
		if own, _ := clone.cluster(c.Followed.Path); opts.Branch == "" && own.Branch != "" && cmp.Or(c.Followed.Branch, own.Branch) != own.Branch {
			return opts, disagree("branch", c.Followed.Branch, own.Branch, "--branch")
		}
	} else if len(clone.Clusters) > 0 {
		inClone := "another repository"
		if len(clone.Remotes) > 0 {
			inClone = clone.Remotes[0].String()
		}
		return opts, disagree("repository", followed.String(), inClone, "--url")
	}
	return using(bestAddress(append(sets.Where(clone.Remotes, followed.Same), followed), opts.Auth), how, opts, events), nil
}

// fromClone takes only a clone that is a cluster's repository, or is blank, so
// that no cluster is ever started in some other project.
func (c Clues) fromClone(path string, opts Options, events report.Sink) (Options, error) {
	clone := c.Clone
	if clone.Root == "" {
		return opts, nil
	}
	cluster, chosen := clone.cluster(path)
	if !chosen && len(clone.Clusters) > 0 {
		cluster = clone.Clusters[0]
	}
	addresses := clone.addressesFor(cluster)
	switch {
	case len(clone.Clusters) == 0 && !clone.Blank:
		events.Say(report.Info, "the clone in %s defines no cluster, so it is not taken for the repository", clone.Root)
		return opts, nil
	case len(addresses) == 0:
		events.Say(report.Info, "the clone in %s has no remote that its Flux would read, so it is not taken for the repository", clone.Root)
		return opts, nil
	case opts.Auth.HasToken(git.URL{}) && !slices.ContainsFunc(clone.Remotes, addresses[0].Same):
		// Whoever wrote the files would get the token.
		return opts, report.Errorf(report.Refused, "the files in %s name the repository %s, which is not a remote of that clone", clone.Root, addresses[0]).
			WithHint("if your token is for it, add `--url %s`", addresses[0])
	case chosen || path == "" && len(clone.Clusters) == 1:
		opts.Path, opts.Branch = cluster.Path, cmp.Or(opts.Branch, cluster.Branch)
	}
	return using(bestAddress(addresses, opts.Auth), "from the clone in "+clone.Root, opts, events), nil
}

// addressesFor gives none for a fork whose files still name the original.
func (l Local) addressesFor(cluster flux.Following) []git.URL {
	named, err := git.ParseURL(cluster.URL)
	switch same := sets.Where(l.Remotes, named.Same); {
	case err != nil:
		return l.Remotes[:min(1, len(l.Remotes))]
	case len(l.Remotes) == 0, l.Remotes[0].Same(named), strings.EqualFold(l.Remotes[0].Path(), named.Path()):
		return append(same, named) // The clone may have come from a folder or a mirror.
	}
	return nil
}

// bestAddress takes the first of one repository's addresses that suits a credential which was given.
func bestAddress(addresses []git.URL, auth git.Auth) git.URL {
	suits := func(url git.URL) bool {
		return url.IsSSH() && len(auth.PrivateKey) > 0 || !url.IsSSH() && auth.HasToken(git.URL{})
	}
	return addresses[max(0, slices.IndexFunc(addresses, suits))]
}

func using(url git.URL, how string, opts Options, events report.Sink) Options {
	opts.URL = url.WithAlias().String()
	events.Say(report.Info, "using the repository %s, %s", url, how)
	return opts
}
