//go:build lab

package githost

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitea"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestGiteaOrganisation(t *testing.T) {
	t.Parallel()
	host := gitea.Start(t)
	must(0, host.Call(http.MethodPost, "/orgs", `{"username": "home"}`, nil))
	client := func(name, token string) *Client {
		located := must(Locate(must(git.ParseURL(host.URL+"/"+name)), "gitea", ""))
		return must(located.Client(git.Auth{Token: token, CA: must(os.ReadFile(host.CAFile))}))
	}
	// The least scopes that docs/reference/git.md gives.
	token := host.NewToken(t, "write:repository", "write:organization")
	c := client("home/fleet", token)

	create := must(c.PrepareCreate(t.Context(), NewRepository{Branch: "trunk"}))
	must(0, create(plan.AllowWrites(t.Context())))
	var created struct {
		Private, Empty bool
		Branch         string `json:"default_branch"`
	}
	must(0, host.Call(http.MethodGet, "/repos/home/fleet", "", &created))
	equal(t, "private, empty and branch", fmt.Sprint(created), "{true true trunk}")
	wantError(t, create(plan.AllowWrites(t.Context())), report.Refused, "already exists")

	must(0, must(client("home/open", token).PrepareCreate(t.Context(), NewRepository{Branch: "main", Public: true}))(plan.AllowWrites(t.Context())))
	must(0, host.Call(http.MethodGet, "/repos/home/open", "", &created))
	equal(t, "a public one", fmt.Sprint(created), "{false true main}")

	const keys = 31 // One more than a page.
	for range keys {
		must(0, c.AddDeployKey(plan.AllowWrites(t.Context()), NewDeployKey("cluster", git.Auth{PrivateKey: must(ssh.NewKey())}.PublicKey())))
	}
	listed := must(c.DeployKeys(t.Context()))
	equal(t, "keys", len(listed), keys)
	must(0, c.RemoveDeployKey(plan.AllowWrites(t.Context()), listed[keys-1]))
	equal(t, "keys that stay", must(c.DeployKeys(t.Context())), listed[:keys-1])

	_, err := client("home/fleet", "revoked").DeployKeys(t.Context())
	wantError(t, err, report.Refused, "a token that is current")
	_, err = client("home/fleet", host.NewToken(t, "read:user")).DeployKeys(t.Context())
	wantError(t, err, report.Refused, "write:repository")
}
