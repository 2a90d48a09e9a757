package install

import (
	"cmp"
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// syncConflicts checks that the Flux in git reads this very repository, branch
// and path, and is able to.
func syncConflicts(ctx context.Context, s *pipeline.Snapshot, inGit Instance) ([]conflict.Conflict, error) {
	t, url := s.Tree(), s.URL.String()
	followed := t.Follows()
	switch sync := inGit.Sync; {
	case sync.URL == "" && !t.HasOwnRoot():
		err := pointAtRepository(ctx, s, &sync)
		return []conflict.Conflict{inGit.Conflict("what Flux follows", url, "", sync, "sync")}, err
	case !t.FollowsGit():
		return nil, nil
	}

	var conflicts []conflict.Conflict
	differ := func(what, given, present, field, value string) {
		conflicts = append(conflicts, inGit.SyncConflict(what, given, present, field, value))
	}
	if !s.URL.Is(followed.URL) {
		differ("the repository that Flux follows", url, git.Printable(followed.URL), "url", url)
	}
	if branch := s.Git.Branch(); cmp.Or(followed.Branch, branch) != branch {
		differ("the branch that Flux follows", branch, followed.Branch, "ref", "refs/heads/"+branch)
	}
	if followed.Path != s.Path {
		differ("the path that Flux follows", s.Path, followed.Path, "path", flux.SyncPath(s.Path))
	}

	access := t.Access()
	hasSecret := access.PullSecret != ""
	if !hasSecret && access.Provider == flux.ProviderGeneric {
		var err error
		if hasSecret, err = s.NeedsSecret(ctx, s.SyncURL(followed.URL)); err != nil {
			return nil, err
		} else if hasSecret {
			differ("the Secret that Flux needs to read the repository", manifests.DefaultNamespace, "", "pullSecret", manifests.DefaultNamespace)
			conflicts[len(conflicts)-1].Hint = "the repository is not open to everyone, so add --update to name that Secret in git"
		}
	}
	if hasSecret && s.Target.Offer.Auth.App != nil && access.Provider != flux.ProviderGitHub {
		differ("the provider that a GitHub App needs", flux.ProviderGitHub, nested.Text(t.Root.Source.Unstructured, "spec", "provider"), "provider", flux.ProviderGitHub)
	}
	return conflicts, nil
}

// SyncConflict is one that is settled by setting a field of the instance's sync
// to value, or its counterpart in a root of git's own.
func (i Instance) SyncConflict(what, given, inGit, field, value string) conflict.Conflict {
	if i.ownRoot == nil {
		return i.Conflict(what, given, inGit, value, "sync", field)
	}
	in := func(object *tree.Object, field string, value any) conflict.Conflict {
		return conflict.InField(what, given, inGit, object, []string{"spec", field}, value)
	}
	switch field {
	case "path":
		return in(i.ownRoot.Definition, field, value)
	case "ref":
		return in(i.ownRoot.Source, field, map[string]string{"branch": flux.BranchOf(value)})
	case "pullSecret":
		return in(i.ownRoot.Source, "secretRef", map[string]string{"name": value})
	}
	return in(i.ownRoot.Source, field, value)
}
