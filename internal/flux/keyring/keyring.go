// Package keyring finds age and PGP keys: on this machine, and in the Secrets that Flux decrypts with.
package keyring

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Suffix marks the entries of a Secret that kustomize-controller loads.
const Suffix = ".agekey"

// PGPSuffix marks the entries that it imports with gpg.
const PGPSuffix = ".asc"

// Options say where the keys are.
type Options struct {
	Key        secrets.Keyring
	Passphrase func(source string) (string, error)
	Recipients []string
	PGP        secrets.PGPKeys
}

// Find gives the key that the user named, or else those that sops would find.
func (o Options) Find(ctx context.Context) (secrets.Keyring, error) {
	if !o.Key.Empty() {
		return o.Key, nil
	}
	return secrets.Discover(ctx, o.Passphrase)
}

// InSecret returns the age keys that kustomize-controller loads from a Secret.
func InSecret(data map[string][]byte) secrets.Keyring {
	var keys secrets.Keyring
	for _, name := range sets.Keys(data) {
		if parsed, err := secrets.ParseKeyring("the cluster", data[name]); err == nil && strings.HasSuffix(name, Suffix) {
			keys = keys.Merge(parsed)
		}
	}
	return keys
}

// FreeEntry names an entry for an age key that a Secret does not have yet.
func FreeEntry(data map[string][]byte) string { return freeEntry(data, "age", Suffix) }

// FreePGPEntry is FreeEntry for a PGP key.
func FreePGPEntry(data map[string][]byte) string { return freeEntry(data, "sops", PGPSuffix) }

func freeEntry(data map[string][]byte, stem, suffix string) string {
	name := stem + suffix
	for n := 2; data[name] != nil; n++ {
		name = stem + "-" + strconv.Itoa(n) + suffix
	}
	return name
}

// PGPInSecret returns the private PGP keys that kustomize-controller loads from a Secret.
func PGPInSecret(data map[string][]byte) (keys secrets.PGPKeys) {
	for _, name := range sets.Keys(data) {
		if strings.HasSuffix(name, PGPSuffix) {
			keys = keys.Merge(secrets.PGPKeysIn(data[name]).Private())
		}
	}
	return keys
}

// Without leaves out the keys of some recipients.
func Without(keys secrets.Keyring, unwanted []string) secrets.Keyring {
	return keys.Only(sets.Without(keys.Recipients(), unwanted)...)
}

// First returns the first identity of the first keyring that has any. It is empty if none has.
func First(choices ...secrets.Keyring) secrets.Keyring {
	for _, keys := range choices {
		if !keys.Empty() {
			return keys.Only(keys.Recipients()[0])
		}
	}
	return secrets.Keyring{}
}

// CheckRecipients tries a flag's recipients out, so that a private key among them is never shown.
func CheckRecipients(flag string, recipients []string) error {
	if len(recipients) == 0 {
		return nil
	}
	if _, err := secrets.Encrypt([]byte("test"), secrets.Binary, secrets.Rule{Recipients: recipients}); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}
