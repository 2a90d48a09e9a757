package githost

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/fluxcd/flux2/v2/pkg/bootstrap/provider"
	"github.com/fluxcd/go-git-providers/gitea"
	"github.com/fluxcd/go-git-providers/gitprovider"
	"github.com/google/go-github/v82/github"
	gitlab "gitlab.com/gitlab-org/api/client-go"
	"golang.org/x/oauth2"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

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
