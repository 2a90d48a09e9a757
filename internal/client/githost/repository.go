package githost

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"code.gitea.io/sdk/gitea"
	"github.com/fluxcd/go-git-providers/gitprovider"
	"github.com/google/go-github/v82/github"
	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	rightToRead = rights{
		GitHub: "access to the repository",
		GitLab: "the scope read_api",
		Gitea:  "the scope read:repository",
	}
	rightToCreate = rights{
		GitHub: "the permission Administration: write on all repositories, or the scope repo",
		GitLab: "the scope api, and a role that may create projects there",
		Gitea:  "the scopes write:repository and write:user, or write:organization for an organisation",
	}
)

// Exists reports whether the token sees the repository.
func (c *Client) Exists(ctx context.Context) (bool, error) {
	err := c.withRepository(ctx, func(gitprovider.UserRepository) error { return nil })
	if hasStatus(err, http.StatusNotFound) {
		return false, nil
	}
	return err == nil, c.explain(err, rightToRead, "show %s", c.host.Name)
}

// SSH asks for the repository's address by SSH.
func (c *Client) SSH(ctx context.Context) (git.URL, error) {
	var announced string
	err := c.withRepository(ctx, func(found gitprovider.UserRepository) error {
		switch repo := found.APIObject().(type) { // The provider's own guess has no port.
		case *github.Repository:
			announced = repo.GetSSHURL()
		case *gitlab.Project:
			announced = repo.SSHURLToRepo
		case *gitea.Repository:
			announced = repo.SSHURL
		}
		return nil
	})
	if err != nil {
		return git.URL{}, c.explain(err, rightToRead, "show %s", c.host.Name)
	}
	address, err := git.ParseURL(announced)
	switch {
	case err != nil || !address.IsSSH():
		return address, report.Errorf(report.Refused, "%s gives %s no address by SSH", c.host.Web.Host(), c.host.Name).
			WithHint("turn SSH on at the host, or leave out --deploy-key")
	case !address.Same(c.host.Web):
		// Addresses that differ in host or path count as different repositories.
		return address, report.Errorf(report.Refused, "%s has another name by SSH", c.host.Web).
			WithHint("use --url %s --git-api-url %s", address, c.host.api)
	}
	return address, nil
}

// NewRepository describes a repository to create.
type NewRepository struct {
	Public bool
	// Personal insists that the owner is the token's own user.
	Personal bool
	// Branch becomes the default one.
	Branch string
}

// PrepareCreate checks the owner, and returns the function that creates the
// repository, empty.
func (c *Client) PrepareCreate(ctx context.Context, wanted NewRepository) (func(plan.WriteContext) error, error) {
	login, err := c.checkOwner(ctx, wanted.Personal)
	if err != nil {
		return nil, c.explain(err, rightToCreate, "show the owner %s", c.host.owner())
	}
	info := gitprovider.RepositoryInfo{DefaultBranch: &wanted.Branch, Visibility: new(gitprovider.RepositoryVisibilityPrivate)}
	if wanted.Public {
		*info.Visibility = gitprovider.RepositoryVisibilityPublic
	}
	return func(ctx plan.WriteContext) error {
		err := c.withProvider(ctx, func(client gitprovider.Client) (err error) {
			if login != "" {
				_, err = client.UserRepositories().Create(ctx, c.host.refUnder(client, login), info)
			} else {
				_, err = client.OrgRepositories().Create(ctx, c.host.refInOrganisation(client), info)
			}
			return err
		})
		return c.explain(err, rightToCreate, "create %s", c.host.Name)
	}, nil
}

// checkOwner returns the owner as the host spells it if that is the token's user,
// and "" for an organisation or group.
func (c *Client) checkOwner(ctx context.Context, personal bool) (login string, err error) {
	owner := c.host.owner()
	userErr := c.withProvider(ctx, func(client gitprovider.Client) error {
		user, err := client.UserRepositories().GetUserLogin(ctx)
		if err == nil && strings.EqualFold(user.GetIdentity(), owner) {
			login = user.GetIdentity()
		}
		return err
	})
	switch {
	case login != "":
		return login, nil
	case personal:
		return "", cmp.Or[error](userErr, report.Errorf(report.Refused, "%s is not the token's own user", owner).
			WithHint("check the owner in --url, or leave out --personal"))
	}
	// An App or a narrow token has no user, and may still create in an organisation.
	err = c.withProvider(ctx, func(client gitprovider.Client) error {
		_, err := client.Organizations().Get(ctx, c.host.refInOrganisation(client).OrganizationRef)
		return err
	})
	if hasStatus(err, http.StatusNotFound) {
		err = cmp.Or[error](userErr, report.Errorf(report.Refused, "%s is neither the token's user nor an organisation or group at %s", owner, c.host.Web.Host()).
			WithHint("check the owner in --url: pilotlight creates only the repository"))
	}
	return "", err
}
