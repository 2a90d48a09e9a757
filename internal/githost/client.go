package githost

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/gitops"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	pageSize = "100"
	maxPages = 100
)

// Client calls the API about one repository.
type Client struct {
	host Host
	api  *gitops.API
}

// Client fails if the host's kind is not known or auth has nothing for its API.
// It calls nothing yet.
func (h Host) Client(auth gitops.Auth) (*Client, error) {
	switch {
	case h.Kind == "":
		return nil, report.Errorf(report.Usage, "the name %s does not tell what kind of git host it is", h.Web.Hostname()).
			WithHint("say so with --git-provider github, gitlab or gitea")
	case !auth.HasToken(h.Web):
		return nil, report.Errorf(report.Usage, "the API of %s needs a token, and none is given", h.Web.Hostname()).
			WithHint("pass one with --token-file or %s", h.Kind.TokenVariable())
	case h.owner() == "." || h.Kind != GitLab && strings.Contains(h.owner(), "/"):
		return nil, report.Errorf(report.Usage, "%s is not of the form OWNER/REPOSITORY", h.Name).
			WithHint("check --url; for a host in a folder of its site, give its API with --git-api-url")
	case strings.HasPrefix(h.api, "http:") && !auth.AllowInsecureHTTP:
		return nil, report.Errorf(report.Usage, "the git credential would be sent unencrypted to %s", h.api).
			WithHint("use an https:// address, or pass --allow-insecure-http if you trust the whole network")
	}
	api, err := gitops.NewAPI(h.api, h.Web, auth)
	return &Client{host: h, api: api}, err
}

// repository is the repository's path in the API.
func (c *Client) repository() string {
	if c.host.Kind == GitLab {
		return "/projects/" + url.PathEscape(c.host.Name)
	}
	return "/repos/" + c.host.Name
}

func (c *Client) get(ctx context.Context, path string, result any) error {
	_, err := c.api.Call(ctx, http.MethodGet, path, nil, result)
	return err
}

func (c *Client) post(ctx context.Context, path string, body, result any) error {
	_, err := c.api.Call(ctx, http.MethodPost, path, body, result)
	return err
}

// list reads pages until one is empty: a host may cap their size, and Gitea
// does not always link to the next.
func list[T any](ctx context.Context, c *Client, path string, query url.Values) ([]T, error) {
	size := "per_page"
	if c.host.Kind == Gitea {
		size = "limit"
	}
	query.Set(size, pageSize)
	var all []T
	for number := 1; number <= maxPages; number++ {
		query.Set("page", strconv.Itoa(number))
		var page []T
		if err := c.get(ctx, path+"?"+query.Encode(), &page); err != nil || len(page) == 0 {
			return all, err
		}
		all = append(all, page...)
	}
	return nil, report.Errorf(report.Failed, "%s%s has more than %d pages", c.host.api, path, maxPages).
		WithHint("check that no proxy drops the query from the address")
}

func hasStatus(err error, status int) bool {
	refusal, refused := errors.AsType[*gitops.APIError](err)
	return refused && refusal.Status == status
}

// rights names what each kind of host calls the permission for a job.
type rights map[Kind]string

// explain words the API's refusal to do a job, such as "create home/fleet".
func (c *Client) explain(err error, needed rights, job string, args ...any) error {
	refusal, refused := errors.AsType[*gitops.APIError](err)
	if !refused {
		return err
	}
	worded := report.Errorf(report.Refused, "%s refused to %s: %v", c.host.Web.Host(), fmt.Sprintf(job, args...), refusal).
		WithDetails(refusal.Quote...)
	switch refusal.Status {
	case http.StatusUnauthorized:
		return worded.WithHint("pass a token that is current; the API takes no password")
	case http.StatusForbidden:
		return worded.WithHint("the token needs %s", needed[c.host.Kind])
	case http.StatusNotFound:
		return worded.WithHint("check --url, --git-provider and --git-api-url, and that the token has %s", needed[c.host.Kind])
	}
	return worded.WithHint("mend what the host names, and run the command again")
}

// TokenExpiry returns when the token stops working. That is the zero time if it
// never does, or if the host does not tell: Gitea's tokens do not expire.
func (c *Client) TokenExpiry(ctx context.Context) time.Time {
	var written string
	switch c.host.Kind {
	case GitHub:
		header, _ := c.api.Call(ctx, http.MethodGet, c.repository(), nil, nil)
		written = header.Get("GitHub-Authentication-Token-Expiration")
	case GitLab:
		var token struct {
			ExpiresAt string `json:"expires_at"`
		}
		_ = c.get(ctx, "/personal_access_tokens/self", &token) // Other kinds of token may not ask.
		written = token.ExpiresAt
	}
	for _, layout := range []string{time.DateTime + " -0700", time.DateTime + " MST", time.DateOnly} {
		if expiry, err := time.Parse(layout, written); err == nil {
			return expiry
		}
	}
	return time.Time{}
}
