package githost

import (
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/gitops"
)

func TestWhichDeployKeysGoWithTheirToken(t *testing.T) {
	for _, c := range []struct {
		kind Kind
		auth gitops.Auth
		goes bool
	}{
		{GitHub, gitops.Auth{Token: "github_pat_1"}, true},
		{GitHub, gitops.Auth{BearerToken: "gho_1"}, true},
		{GitHub, gitops.Auth{Token: "ghs_1"}, false},
		{GitHub, gitops.Auth{Token: "ghu_1"}, false},
		{GitHub, gitops.Auth{App: &gitops.App{}}, false},
		{GitLab, gitops.Auth{Token: "glpat-1"}, false},
	} {
		if got := (Host{Kind: c.kind}).DeployKeyGoesWith(c.auth); got != c.goes {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
