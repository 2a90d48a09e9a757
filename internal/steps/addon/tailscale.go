package addon

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// IsOAuthSecret reports whether a key is the secret of an OAuth client of
// Tailscale, from which the router makes itself an auth key at each login.
func IsOAuthSecret(key string) bool { return strings.HasPrefix(key, "tskey-client-") }

// withOAuthSettings changes two of Tailscale's defaults, unless the user has
// chosen: the router would await approval, and be deleted whenever it is offline.
func withOAuthSettings(key string) string {
	if IsOAuthSecret(key) && !strings.Contains(key, "?") {
		return key + "?ephemeral=false&preauthorized=true"
	}
	return key
}

// CheckLogin refuses a key with which the router could never log in.
func CheckLogin(key, tags, loginServer string) error {
	switch {
	case strings.HasPrefix(key, "hskey-api-"), strings.HasPrefix(key, "tskey-api-"):
		return report.Errorf(report.Usage, "--auth-key-file holds an API key, which logs in no node").
			WithHint("give an OAuth client secret or a pre-auth key; an API key of Headscale goes in --headscale-api-key-file")
	case IsOAuthSecret(key) && loginServer != "" && !strings.Contains(key, "baseURL="):
		return report.Errorf(report.Usage, "an OAuth client secret is for Tailscale's own server, not for %s", loginServer).
			WithHint("leave out --login-server, or give a pre-auth key of that server")
	case IsOAuthSecret(key) && tags == "":
		return report.Errorf(report.Usage, "an OAuth client secret needs --tags").
			WithHint("give the tags of the client's auth_keys scope, such as --tags tag:k8s")
	}
	return nil
}

var tagForm = regexp.MustCompile(`^tag:[a-zA-Z][a-zA-Z0-9-]*$`)

// tags sorts them, so that their order is no disagreement with git.
func tags(raw string) (string, error) {
	var all []string
	for item := range strings.SplitSeq(raw, ",") {
		tag := "tag:" + strings.TrimPrefix(strings.TrimSpace(item), "tag:")
		if !tagForm.MatchString(tag) {
			return "", fmt.Errorf("%q is not a letter followed by letters, digits and hyphens", item)
		}
		all = append(all, tag)
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ","), nil
}
