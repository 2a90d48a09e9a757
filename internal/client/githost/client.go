package githost

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/fluxcd/go-git-providers/gitprovider"
	"github.com/google/go-github/v82/github"
	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Client calls the API about one repository.
type Client struct {
	host Host
	api  *git.API
}

// Client fails if the host's kind is not known or auth has nothing for its API.
// It calls nothing yet.
func (h Host) Client(auth git.Auth) (*Client, error) {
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
	api, err := git.NewAPI(h.Web, auth)
	return &Client{host: h, api: api}, err
}

func hasStatus(err error, status int) bool {
	refusal, refused := errors.AsType[*git.APIError](err)
	return refused && refusal.Status == status
}

// rights names what each kind of host calls the permission for a job.
type rights map[Kind]string

// explain words the API's refusal to do a job, such as "create home/fleet".
func (c *Client) explain(err error, needed rights, job string, args ...any) error {
	refusal, refused := errors.AsType[*git.APIError](err)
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
func (c *Client) TokenExpiry(ctx context.Context) (expiry time.Time) {
	if c.host.Kind == Gitea {
		return expiry
	}
	_ = c.withProvider(ctx, func(client gitprovider.Client) error { // Not every kind of token may ask.
		switch raw := client.Raw().(type) {
		case *github.Client:
			if _, resp, err := raw.Repositories.Get(ctx, c.host.owner(), c.host.repository()); err == nil {
				expiry = resp.TokenExpiration.Time
			}
		case *gitlab.Client:
			if token, _, err := raw.PersonalAccessTokens.GetSinglePersonalAccessToken(); err == nil && token.ExpiresAt != nil {
				expiry = time.Time(*token.ExpiresAt)
			}
		}
		return nil
	})
	return expiry
}
