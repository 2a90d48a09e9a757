package addon

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

func TestTailscaleValuesGetOneSpelling(t *testing.T) {
	for _, c := range []struct{ kind, raw, want string }{
		{"secret", "tskey-client-k1-abc", "tskey-client-k1-abc?ephemeral=false&preauthorized=true"},
		{"secret", "tskey-client-k1-abc?ephemeral=true", "tskey-client-k1-abc?ephemeral=true"},
		{"secret", "tskey-auth-k1-abc", "tskey-auth-k1-abc"},
		{"tags", "tag:k8s, home,tag:home", "tag:home,tag:k8s"},
		{"tags", "tag:a --reset", ""},
		{"tags", "tag:$(TS_AUTHKEY)", ""},
		{"tags", "tag:a,", ""},
	} {
		if got, err := Parse(manifests.Option{Type: c.kind}, c.raw); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q: got %q, %v", c.raw, got, err)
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
		err := CheckLogin(c.key, c.tags, c.server)
		if c.want == "" && err != nil || c.want != "" && (report.CodeOf(err) != report.Usage || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
