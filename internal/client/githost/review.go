package githost

import (
	"context"

	"code.gitea.io/sdk/gitea"
	"github.com/fluxcd/go-git-providers/gitprovider"
	"github.com/google/go-github/v82/github"
	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

var rightToReview = rights{
	GitHub: "the permission Pull requests: write, or the scope repo",
	GitLab: "the scope api and the role Developer",
	Gitea:  "the scope write:repository",
}

// PullRequest asks for Branch to be merged into Base. GitLab calls it a merge request.
type PullRequest struct{ Title, Body, Branch, Base string }

// FindPullRequest returns the page of the open request for the same branches, or "".
func (c *Client) FindPullRequest(ctx context.Context, wanted PullRequest) (found string, err error) {
	err = c.withProvider(ctx, func(client gitprovider.Client) error {
		for number := 1; ; number++ {
			open, err := c.openRequests(ctx, client, wanted, number)
			for _, each := range open {
				// Anyone can give a branch of their fork the same name.
				if each.branch == wanted.Branch && each.base == wanted.Base && !each.fromFork {
					found = each.page
				}
			}
			if found != "" || len(open) == 0 {
				return err
			}
		}
	})
	return found, c.explain(err, rightToReview, "list the pull requests of %s", c.host.Name)
}

type openRequest struct {
	page, branch, base string
	fromFork           bool
}

// openRequests reads one page. The provider's own list has only the first, and
// tells neither a request's state, nor its base, nor whose branch it is.
func (c *Client) openRequests(ctx context.Context, client gitprovider.Client, wanted PullRequest, page int) ([]openRequest, error) {
	var open []openRequest
	switch raw := client.Raw().(type) {
	case *github.Client:
		pulls, _, err := raw.PullRequests.List(ctx, c.host.owner(), c.host.repository(), &github.PullRequestListOptions{
			State: "open", Head: c.host.owner() + ":" + wanted.Branch, ListOptions: github.ListOptions{Page: page},
		})
		for _, p := range pulls {
			head, base := p.GetHead(), p.GetBase()
			open = append(open, openRequest{p.GetHTMLURL(), head.GetRef(), base.GetRef(), head.GetRepo().GetID() != base.GetRepo().GetID()})
		}
		return open, err
	case *gitlab.Client:
		merges, _, err := raw.MergeRequests.ListProjectMergeRequests(c.host.Name, &gitlab.ListProjectMergeRequestsOptions{
			State: new("opened"), SourceBranch: &wanted.Branch, ListOptions: gitlab.ListOptions{Page: int64(page)},
		})
		for _, m := range merges {
			open = append(open, openRequest{m.WebURL, m.SourceBranch, m.TargetBranch, m.SourceProjectID != m.TargetProjectID})
		}
		return open, err
	}
	pulls, _, err := client.Raw().(*gitea.Client).ListRepoPullRequests(c.host.owner(), c.host.repository(), gitea.ListPullRequestsOptions{
		State: gitea.StateOpen, ListOptions: gitea.ListOptions{Page: page},
	})
	for _, p := range pulls {
		if p != nil && p.Head != nil && p.Base != nil {
			open = append(open, openRequest{p.HTMLURL, p.Head.Ref, p.Base.Ref, p.Head.RepoID != p.Base.RepoID})
		}
	}
	return open, err
}

// OpenPullRequest returns the page of the new request.
func (c *Client) OpenPullRequest(ctx plan.WriteContext, request PullRequest) (page string, err error) {
	err = c.withRepository(ctx, func(repo gitprovider.UserRepository) error {
		opened, err := repo.PullRequests().Create(ctx, request.Title, request.Branch, request.Base, request.Body)
		if err == nil {
			page = opened.Get().WebURL
		}
		return err
	})
	return page, c.explain(err, rightToReview, "open a pull request in %s", c.host.Name)
}
