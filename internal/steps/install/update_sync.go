package install

import (
	"cmp"
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// syncConflicts checks that the Flux in git reads this very repository, branch
// and path, and is able to.
func syncConflicts(ctx context.Context, s *pipeline.Snapshot, inGit Instance) ([]conflict.Conflict, error) {
	t, sync, url := s.Tree(), inGit.Sync, s.URL.String()
	followed := t.Follows()
	switch {
	case sync.URL == "" && t.HasOwnRoot():
		if !t.FollowsGit() || s.URL.Is(followed.URL) {
			return nil, nil
		}
		return []conflict.Conflict{conflict.InField("the repository that Flux follows", url, git.Printable(followed.URL), t.Root.Source, []string{"spec", "url"}, url)}, nil
	case sync.URL == "":
		err := pointAtRepository(ctx, s, &sync)
		return []conflict.Conflict{inGit.Conflict("what Flux follows", url, "", sync, "sync")}, err
	case !t.FollowsGit():
		s.Say(report.Info, "git tells Flux to read an %s, so what it applies is not compared with the branch's head", sync.Kind)
		return nil, nil
	}

	var conflicts []conflict.Conflict
	differ := func(what, given, present, field, value string) {
		conflicts = append(conflicts, inGit.Conflict(what, given, present, value, "sync", field))
	}
	if !s.URL.Is(followed.URL) {
		differ("the repository that Flux follows", url, git.Printable(followed.URL), "url", url)
	}
	if branch := s.Git.Branch(); cmp.Or(followed.Branch, branch) != branch {
		differ("the branch that Flux follows", branch, followed.Branch, "ref", "refs/heads/"+branch)
	}
	if folder := flux.CleanPath(sync.Path); folder != s.Path {
		differ("the path that Flux follows", s.Path, folder, "path", flux.SyncPath(s.Path))
	}

	access := t.Access()
	hasSecret := access.PullSecret != ""
	if !hasSecret && access.Provider == flux.ProviderGeneric {
		var err error
		if hasSecret, err = s.NeedsSecret(ctx, s.SyncURL(followed.URL)); err != nil {
			return nil, err
		} else if hasSecret {
			differ("the Secret that Flux needs to read the repository", manifests.DefaultNamespace, "", "pullSecret", manifests.DefaultNamespace)
		}
	}
	if hasSecret && s.Target.Offer.Auth.App != nil && access.Provider != flux.ProviderGitHub {
		differ("the provider that a GitHub App needs", flux.ProviderGitHub, nested.Text(t.Root.Source.Unstructured, "spec", "provider"), "provider", flux.ProviderGitHub)
	}
	return conflicts, nil
}
