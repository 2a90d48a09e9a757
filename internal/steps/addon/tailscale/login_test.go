package tailscale

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestOnlyAnOAuthSecretWithoutSettingsGetsOurs(t *testing.T) {
	for key, want := range map[string]string{
		"tskey-client-k1-abc":                "tskey-client-k1-abc?ephemeral=false&preauthorized=true",
		"tskey-client-k1-abc?ephemeral=true": "tskey-client-k1-abc?ephemeral=true",
		"tskey-auth-k1-abc":                  "tskey-auth-k1-abc",
	} {
		if got := withOAuthSettings(key); got != want {
			t.Errorf("%q gives %q", key, got)
		}
	}
}

func TestCheckLogin(t *testing.T) {
	const headscale = "https://headscale.example.com"
	for _, c := range []struct{ key, tags, server, want string }{
		{"tskey-client-k1-abc", "tag:k8s", "", ""},
		{"tskey-auth-k1-abc", "", "", ""},
		{"hskey-auth-abc", "", headscale, ""},
		{"tskey-client-k1-abc", "", "", "needs --tags"},
		{"tskey-client-k1-abc", "tag:k8s", headscale, "Tailscale's own server"},
		{"tskey-api-k1-abc", "", "", "API key"},
	} {
		err := checkLogin(c.key, c.tags, c.server)
		if c.want == "" && err != nil || c.want != "" && (report.CodeOf(err) != report.Usage || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
