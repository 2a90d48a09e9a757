package tailscale

import (
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// isOAuthSecret reports whether a key is the secret of an OAuth client of
// Tailscale, from which the router makes itself an auth key at each login.
func isOAuthSecret(key string) bool { return strings.HasPrefix(key, "tskey-client-") }

// withOAuthSettings changes two of Tailscale's defaults, unless the user has
// chosen: the router would await approval, and be deleted whenever it is offline.
func withOAuthSettings(key string) string {
	if isOAuthSecret(key) && !strings.Contains(key, "?") {
		return key + "?ephemeral=false&preauthorized=true"
	}
	return key
}

// checkLogin refuses a key with which the router could never log in.
func checkLogin(key, tags, loginServer string) error {
	switch {
	case strings.HasPrefix(key, "hskey-api-"), strings.HasPrefix(key, "tskey-api-"):
		return report.Errorf(report.Usage, "--auth-key-file holds an API key, which logs in no node").
			WithHint("give an OAuth client secret or a pre-auth key; an API key of Headscale goes in --headscale-api-key-file")
	case isOAuthSecret(key) && loginServer != "" && !strings.Contains(key, "baseURL="):
		return report.Errorf(report.Usage, "an OAuth client secret is for Tailscale's own server, not for %s", loginServer).
			WithHint("leave out --login-server, or give a pre-auth key of that server")
	case isOAuthSecret(key) && tags == "":
		return report.Errorf(report.Usage, "an OAuth client secret needs --tags").
			WithHint("give the tags of the client's auth_keys scope, such as --tags tag:k8s")
	}
	return nil
}
