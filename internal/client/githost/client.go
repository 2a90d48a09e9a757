package githost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/bootstrap/provider"
	"github.com/fluxcd/go-git-providers/gitea"
	"github.com/fluxcd/go-git-providers/gitprovider"
	"github.com/google/go-github/v82/github"
	gitlab "gitlab.com/gitlab-org/api/client-go"
	"golang.org/x/oauth2"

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
			WithHint("name its kind with --git-provider: github, gitlab, gitea or forgejo")
	case !auth.HasToken(h.Web):
		return nil, report.Errorf(report.Usage, "the API of %s needs a token, and none is given", h.Web.Hostname()).
			WithHint("pass one with --token-file or %s", h.Kind.TokenVariable())
	case h.owner() == "." || h.Kind != GitLab && strings.Contains(h.owner(), "/"):
		return nil, report.Errorf(report.Usage, "%s is not of the form OWNER/REPOSITORY", h.Name).
			WithHint("check --url; if the git host is served under a path, such as example.com/git, give its API with --git-api-url")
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
	return worded.WithHint("correct what the host's answer complains of, and run the command again")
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

// maxRequests ends a list that has no last page.
const maxRequests = 200

// withProvider runs work with Flux's provider for the host. A refusal is a
// *git.APIError.
func (c *Client) withProvider(ctx context.Context, work func(gitprovider.Client) error) error {
	transport := &transport{ctx: ctx, api: c.api, kind: c.host.Kind}
	client, err := c.host.newProvider(transport)
	if err == nil {
		err = work(client)
	}
	if err != nil {
		err = report.Errorf(report.Refused, "%s does not answer as a git host's API does", c.host.api).
			WithHint("check --git-provider and --git-api-url")
	}
	return cmp.Or(transport.failure, err)
}

// withRepository is withProvider for work on a repository that exists.
func (c *Client) withRepository(ctx context.Context, work func(gitprovider.UserRepository) error) error {
	return c.withProvider(ctx, func(client gitprovider.Client) error {
		// Every host finds an organisation's repository as it does a user's.
		repo, err := client.UserRepositories().Get(ctx, c.host.refUnder(client, c.host.owner()))
		if err != nil {
			return err
		}
		return work(repo)
	})
}

// newProvider swaps the provider's transport for one that holds the credential.
// Its own cannot renew an App's token, and with a CA knows no proxy or time limit.
func (h Host) newProvider(transport http.RoundTripper) (gitprovider.Client, error) {
	if h.Kind == Gitea {
		// BuildGitProvider would call this host before the swap.
		return gitea.NewClient("", gitprovider.WithDomain(apiPath.ReplaceAllString(h.api, "")),
			gitprovider.WithPostChainTransportHook(func(http.RoundTripper) http.RoundTripper { return transport }))
	}
	client, err := provider.BuildGitProvider(provider.Config{Provider: provider.GitProvider(h.Kind), Token: "unused"})
	if err != nil {
		return nil, err
	}
	switch raw := client.Raw().(type) { // Config.Hostname cannot name every API's address.
	case *github.Client:
		raw.Client().Transport.(*oauth2.Transport).Base = transport
		raw.DisableRateLimitCheck = true
		raw.BaseURL, err = url.Parse(h.api + "/")
	case *gitlab.Client:
		err = errors.Join(
			gitlab.WithHTTPClient(&http.Client{Transport: transport})(raw),
			gitlab.WithoutRetries()(raw),
			gitlab.WithBaseURL(h.api)(raw),
		)
	}
	return client, err
}

// transport serves one provider. Many of a provider's methods ignore their
// context, and some lose an error, so it keeps both.
type transport struct {
	ctx      context.Context
	api      *git.API
	kind     Kind
	requests int
	failure  error
}

func (t *transport) RoundTrip(req *http.Request) (resp *http.Response, _ error) {
	if t.requests++; t.requests > maxRequests {
		t.failure = report.Errorf(report.Failed, "%s%s has too many pages", req.URL.Host, req.URL.Path).
			WithHint("check that no proxy drops the query from the address")
		return nil, t.failure
	}
	if resp, t.failure = t.api.Do(t.ctx, req); t.failure == nil && t.kind == Gitea {
		// Gitea links no pages of deploy keys. With a link, the provider reads on to an empty one.
		resp.Header.Set("Link", "more")
	}
	return resp, t.failure
}

func (h Host) refUnder(client gitprovider.Client, login string) gitprovider.UserRepositoryRef {
	user := gitprovider.UserRef{Domain: client.SupportedDomain(), UserLogin: login}
	return gitprovider.UserRepositoryRef{UserRef: user, RepositoryName: h.repository()}
}

func (h Host) refInOrganisation(client gitprovider.Client) gitprovider.OrgRepositoryRef {
	owner := gitprovider.OrganizationRef{Domain: client.SupportedDomain(), Organization: h.owner()}
	return gitprovider.OrgRepositoryRef{OrganizationRef: owner, RepositoryName: h.repository()}
}
