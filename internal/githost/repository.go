package githost

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/gitops"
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
	err := c.get(ctx, c.repository(), &struct{}{})
	if hasStatus(err, http.StatusNotFound) {
		return false, nil
	}
	return err == nil, c.explain(err, rightToRead, "show %s", c.host.Name)
}

// SSH asks for the repository's address by SSH.
func (c *Client) SSH(ctx context.Context) (gitops.URL, error) {
	var repository struct {
		SSH       string `json:"ssh_url"`
		GitLabSSH string `json:"ssh_url_to_repo"`
	}
	if err := c.get(ctx, c.repository(), &repository); err != nil {
		return gitops.URL{}, c.explain(err, rightToRead, "show %s", c.host.Name)
	}
	address, err := gitops.ParseURL(cmp.Or(repository.SSH, repository.GitLabSSH))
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
func (c *Client) PrepareCreate(ctx context.Context, wanted NewRepository) (func(context.Context) error, error) {
	prepare := c.prepareRepository
	if c.host.Kind == GitLab {
		prepare = c.prepareProject
	}
	collection, body, err := prepare(ctx, wanted)
	if err != nil {
		return nil, c.explain(err, rightToCreate, "show the owner %s", c.host.owner())
	}
	return func(ctx context.Context) error {
		return c.explain(c.post(ctx, collection, body, nil), rightToCreate, "create %s", c.host.Name)
	}, nil
}

func (c *Client) prepareRepository(ctx context.Context, wanted NewRepository) (collection string, body any, err error) {
	repository := struct {
		Name    string `json:"name"`
		Private bool   `json:"private"`
		Branch  string `json:"default_branch,omitempty"`
	}{Name: path.Base(c.host.Name), Private: !wanted.Public}
	if c.host.Kind == Gitea { // The others take the first branch that is pushed.
		repository.Branch = wanted.Branch
	}
	var user struct {
		Login string `json:"login"`
	}
	userErr := c.get(ctx, "/user", &user)
	switch {
	case strings.EqualFold(user.Login, c.host.owner()):
		return "/user/repos", repository, nil
	case wanted.Personal:
		return "", nil, cmp.Or(userErr, c.notPersonal())
	}
	// An App or a narrow token has no user, and may still create in an organisation.
	organisation := "/orgs/" + c.host.owner()
	if err = c.get(ctx, organisation, nil); hasStatus(err, http.StatusNotFound) {
		err = cmp.Or(userErr, c.unknownOwner())
	}
	return organisation + "/repos", repository, err
}

func (c *Client) prepareProject(ctx context.Context, wanted NewRepository) (collection string, body any, err error) {
	var namespace struct {
		ID   int64  `json:"id"`
		Kind string `json:"kind"`
	}
	switch err = c.get(ctx, "/namespaces/"+url.PathEscape(c.host.owner()), &namespace); {
	case hasStatus(err, http.StatusNotFound):
		err = c.unknownOwner()
	case err == nil && wanted.Personal && namespace.Kind != "user":
		err = c.notPersonal()
	}
	visibility := "private"
	if wanted.Public {
		visibility = "public"
	}
	return "/projects", struct {
		Path       string `json:"path"`
		Namespace  int64  `json:"namespace_id"`
		Visibility string `json:"visibility"`
	}{path.Base(c.host.Name), namespace.ID, visibility}, err
}

func (c *Client) notPersonal() error {
	return report.Errorf(report.Refused, "%s is not the token's own user", c.host.owner()).
		WithHint("check the owner in --url, or leave out --personal")
}

func (c *Client) unknownOwner() error {
	return report.Errorf(report.Refused, "%s is neither the token's user nor an organisation or group at %s", c.host.owner(), c.host.Web.Host()).
		WithHint("check the owner in --url: pilotlight creates only the repository")
}
