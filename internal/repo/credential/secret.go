package credential

import (
	"maps"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Replacing adds to the data of a credential the removal, as nil values, of
// whatever the present Secret holds of another.
func Replacing(present, given map[string][]byte) map[string][]byte {
	values := map[string][]byte{}
	for _, key := range git.CredentialKeys {
		if _, stale := present[key]; stale {
			values[key] = nil
		}
	}
	maps.Copy(values, given)
	return values
}

// Keeping is the present Secret's data, with the host keys and the CA of the given.
func Keeping(present, given map[string][]byte) map[string][]byte {
	values := map[string][]byte{}
	maps.Copy(values, present)
	for _, key := range []string{sourcesecret.KnownHostsSecretKey, sourcesecret.CACrtSecretKey} {
		if value, found := given[key]; found {
			values[key] = value
		}
	}
	return values
}

// Same reports whether both hold one credential, whatever they trust.
func Same(a, b git.Auth) bool {
	return Fingerprint(a) == Fingerprint(b) && (a.App == nil) == (b.App == nil) && a.BearerToken == b.BearerToken
}

// Fingerprint stands for a credential in messages.
func Fingerprint(auth git.Auth) string {
	material := auth.Token + auth.BearerToken + string(auth.PrivateKey)
	if auth.App != nil {
		material += auth.App.ID + auth.App.InstallationOwner + string(auth.App.PrivateKey)
	}
	return secrets.Fingerprint([]byte(strings.TrimSpace(material)))
}
