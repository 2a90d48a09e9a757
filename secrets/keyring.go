// Package secrets handles age and PGP keys, sops encryption and .sops.yaml. It knows
// no cluster and no network.
//
// Start with [Discover] or [ParseKeyring] to get a [Keyring], which decrypts.
// To encrypt, find the file's [Rule] with [RuleFor] and pass it to [Encrypt] or
// [EncryptSecret].
//
// No error from this package quotes a private key or a plaintext. Functions
// that are given bytes do not know the file's name: the caller adds it.
package secrets

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"filippo.io/age"
)

// Keyring is an ordered set of age identities. The zero value is empty, and no
// method changes its receiver. Printing it never shows a private key.
//
// It may also carry [PGPKeys], with which it decrypts and encrypts. The methods
// that count, list, pick or save keys speak of the age identities alone.
type Keyring struct {
	keys []key
	pgp  PGPKeys
}

// WithPGP returns the keyring with more PGP keys.
func (k Keyring) WithPGP(more PGPKeys) Keyring { return Keyring{k.keys, k.pgp.Merge(more)} }

// PGP returns the PGP keys that the keyring carries.
func (k Keyring) PGP() PGPKeys { return k.pgp }

type key struct {
	recipient string
	source    string
	// private is a function because fmt cannot look inside one, not even where
	// it walks a struct by reflection and ignores Keyring.String.
	private func() identity
}

// identity is a kind of age identity that kustomize-controller can import.
type identity interface {
	age.Identity
	fmt.Stringer
}

func newKey(id identity, recipient fmt.Stringer, source string) key {
	return key{recipient: recipient.String(), source: source, private: func() identity { return id }}
}

// Generate returns a keyring with one new X25519 identity, the kind that every
// version of Flux can use. It exists only in memory until [Keyring.Save].
func Generate() (Keyring, error) {
	id, err := age.GenerateX25519Identity()
	if err != nil {
		return Keyring{}, fmt.Errorf("cannot generate an age key: %w", err)
	}
	return Keyring{keys: []key{newKey(id, id.Recipient(), "")}}, nil
}

// Empty reports whether the keyring has no identity.
func (k Keyring) Empty() bool { return len(k.keys) == 0 }

// Recipients returns the public keys, in the order in which they were read.
func (k Keyring) Recipients() []string {
	var recipients []string
	for _, key := range k.keys {
		recipients = append(recipients, key.recipient)
	}
	return recipients
}

// Sources names the files and variables that the keys came from, each once.
// A generated key has no source.
func (k Keyring) Sources() []string {
	var sources []string
	for _, key := range k.keys {
		if key.source != "" && !slices.Contains(sources, key.source) {
			sources = append(sources, key.source)
		}
	}
	return sources
}

// Only returns the identities that belong to the given public keys.
func (k Keyring) Only(recipients ...string) Keyring {
	var only Keyring
	for _, key := range k.keys {
		if slices.Contains(recipients, key.recipient) {
			only.add(key)
		}
	}
	return only
}

// Merge returns the identities of k, followed by those that only other has,
// and the PGP keys of both.
func (k Keyring) Merge(other Keyring) Keyring {
	merged := Keyring{pgp: k.pgp.Merge(other.pgp)}
	for _, key := range slices.Concat(k.keys, other.keys) {
		merged.add(key)
	}
	return merged
}

func (k Keyring) identities() (identities []age.Identity) {
	for _, key := range k.keys {
		identities = append(identities, key.private())
	}
	return identities
}

func (k *Keyring) add(next key) {
	if !slices.ContainsFunc(k.keys, func(have key) bool { return have.recipient == next.recipient }) {
		k.keys = append(k.keys, next)
	}
}

// Marshal returns the private keys, in order, as a key file that age, sops and
// kustomize-controller read. The same keyring always gives the same bytes.
func (k Keyring) Marshal() []byte {
	var file []byte
	for _, key := range k.keys {
		file = fmt.Appendf(file, "# public key: %s\n%s\n", key.recipient, key.private())
	}
	return file
}

// String lists the public keys.
func (k Keyring) String() string {
	if k.Empty() {
		return "no age key"
	}
	return listRecipients(k.Recipients())
}

// GoString lists the public keys.
func (k Keyring) GoString() string { return "secrets.Keyring{" + k.String() + "}" }

// listRecipients cuts post-quantum recipients short: they fill a screen.
func listRecipients(recipients []string) string {
	const x25519Length = 62
	short := make([]string, len(recipients))
	for i, recipient := range recipients {
		short[i] = recipient
		if len(recipient) > x25519Length {
			short[i] = recipient[:24] + "…" + recipient[len(recipient)-8:]
		}
	}
	return strings.Join(short, ", ")
}

// Fingerprint returns a short digest that shows whether two secrets differ
// without showing either. It does not protect a value that can be guessed.
func Fingerprint(value []byte) string {
	sum := sha256.Sum256(value)
	return fmt.Sprintf("sha256:%x", sum[:4])
}
