package githost

import (
	"cmp"
	"context"
	"net/url"
	"strings"
)

var rightToReview = rights{
	GitHub: "the permission Pull requests: write, or the scope repo",
	GitLab: "the scope api and the role Developer",
	Gitea:  "the scope write:repository",
}

// PullRequest asks for Branch to be merged into Base. GitLab calls it a merge request.
type PullRequest struct {
	Title  string `json:"title"`
	Body   string `json:"body"`
	Branch string `json:"head"`
	Base   string `json:"base"`
}

// FindPullRequest returns the page of the open request for the same branches, or "".
func (c *Client) FindPullRequest(ctx context.Context, wanted PullRequest) (string, error) {
	find := c.findPull
	if c.host.Kind == GitLab {
		find = c.findMerge
	}
	page, err := find(ctx, wanted)
	return page, c.explain(err, rightToReview, "list the pull requests of %s", c.host.Name)
}

func (c *Client) findPull(ctx context.Context, wanted PullRequest) (string, error) {
	type end struct {
		Ref  string `json:"ref"`
		Repo struct {
			Name string `json:"full_name"`
		} `json:"repo"`
	}
	type pull struct {
		Page string `json:"html_url"`
		Head end    `json:"head"`
		Base end    `json:"base"`
	}
	query := url.Values{"state": {"open"}}
	if c.host.Kind == GitHub {
		query.Set("head", c.host.owner()+":"+wanted.Branch)
	}
	pulls, err := list[pull](ctx, c, c.repository()+"/pulls", query)
	for _, each := range pulls {
		// Anyone can give a branch of their fork the same name.
		if each.Head.Ref == wanted.Branch && each.Base.Ref == wanted.Base && strings.EqualFold(each.Head.Repo.Name, each.Base.Repo.Name) {
			return each.Page, nil
		}
	}
	return "", err
}

func (c *Client) findMerge(ctx context.Context, wanted PullRequest) (string, error) {
	type merge struct {
		Page   string `json:"web_url"`
		Source int64  `json:"source_project_id"`
		Target int64  `json:"target_project_id"`
	}
	query := url.Values{"state": {"opened"}, "source_branch": {wanted.Branch}, "target_branch": {wanted.Base}}
	merges, err := list[merge](ctx, c, c.repository()+"/merge_requests", query)
	for _, each := range merges {
		if each.Source == each.Target {
			return each.Page, nil
		}
	}
	return "", err
}

// OpenPullRequest returns the page of the new request.
func (c *Client) OpenPullRequest(ctx context.Context, request PullRequest) (string, error) {
	collection, body := "/pulls", any(request)
	if c.host.Kind == GitLab {
		collection, body = "/merge_requests", struct {
			Title  string `json:"title"`
			Body   string `json:"description"`
			Branch string `json:"source_branch"`
			Base   string `json:"target_branch"`
		}(request)
	}
	var opened struct {
		Page       string `json:"html_url"`
		GitLabPage string `json:"web_url"`
	}
	err := c.post(ctx, c.repository()+collection, body, &opened)
	return cmp.Or(opened.Page, opened.GitLabPage), c.explain(err, rightToReview, "open a pull request in %s", c.host.Name)
}
