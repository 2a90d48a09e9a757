package githost

import (
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
)

func TestWhichDeployKeysGoWithTheirToken(t *testing.T) {
	for _, c := range []struct {
		kind Kind
		auth git.Auth
		goes bool
	}{
		{GitHub, git.Auth{Token: "github_pat_1"}, true},
		{GitHub, git.Auth{BearerToken: "gho_1"}, true},
		{GitHub, git.Auth{Token: "ghs_1"}, false},
		{GitHub, git.Auth{Token: "ghu_1"}, false},
		{GitHub, git.Auth{App: &git.App{}}, false},
		{GitLab, git.Auth{Token: "glpat-1"}, false},
	} {
		if got := (Host{Kind: c.kind}).DeployKeyGoesWith(c.auth); got != c.goes {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
