// Package outside finds the keys that open a cluster's other secrets, besides
// the age key, and says whether git holds them. Start at Keys.
package outside

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/sealed"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Kind names a kind of key, as a sentence would.
type Kind string

// The kinds of key.
const (
	SealedSecrets   Kind = "the Sealed Secrets key"
	PGP             Kind = "the PGP key"
	KeyService      Kind = "the login of sops's key service"
	ExternalSecrets Kind = "the login of External Secrets"
	OnePassword     Kind = "the login of 1Password"
	Vault           Kind = "the login of Vault"
)

// Key is one that a tree needs.
type Key struct {
	Kind Kind
	// Secret is where the cluster keeps it. It is zero for SealedSecrets, whose
	// controller makes a Secret with a random name for each generation.
	Secret report.Ref
	// For names what needs it.
	For string
	// Held says that a rebuild gets it from git. For SealedSecrets, any one
	// generation counts.
	Held bool
}

func (k Key) String() string {
	if k.Secret.Name == "" {
		return string(k.Kind)
	}
	return string(k.Kind) + " in " + k.Secret.String()
}

// Keys lists those that a tree needs. It works without the age key.
func Keys(t *tree.Tree) []Key { return slices.Concat(sopsKeys(t), sealingKeys(t), logins(t)) }

func sealingKeys(t *tree.Tree) []Key {
	var users []string
	for _, user := range t.OfKind("bitnami.com", "SealedSecret") {
		users = append(users, user.Ref().String())
	}
	if len(users) == 0 {
		return nil
	}
	held := sealed.KeyIsFetched(t) || slices.ContainsFunc(slices.Concat(t.Adopted, t.Objects()), func(o *tree.Object) bool {
		// An adopted key's label is ciphertext too.
		return sealed.IsKey(o.Unstructured) || strings.HasPrefix(o.GetLabels()[sealed.KeyLabel], "ENC[")
	})
	return []Key{{Kind: SealedSecrets, For: firstOf(users), Held: held}}
}

// sopsKeys finds the Secrets with which Flux opens files that no age key opens.
func sopsKeys(t *tree.Tree) (keys []Key) {
	for _, ref := range t.KeySecrets() {
		files := tree.NamesOf(sets.Where(t.FilesDecryptedWith(ref), func(file tree.EncryptedFile) bool {
			return file.OtherKeys && len(file.Recipients) == 0
		}))
		if len(files) == 0 {
			continue
		}
		key := Key{Kind: KeyService, Secret: ref, For: firstOf(sets.Union(files)), Held: t.AdoptedCopy(ref) != nil}
		if slices.ContainsFunc(files, func(file string) bool { return bytes.Contains(t.ReadFile(file), []byte("BEGIN PGP MESSAGE")) }) {
			// Where git has no root, the cluster may have called the Secret anything.
			key.Kind, key.Held = PGP, slices.ContainsFunc(t.Adopted, func(o *tree.Object) bool {
				return HasPGPKey(o.Unstructured) && (o.Ref() == ref || t.Root.Definition.Owner == nil)
			})
		}
		// A key that is encrypted with itself is of no use.
		if inGit := t.Secret(ref); inGit != nil && !slices.Contains(files, inGit.File) {
			key.Held = true
		}
		keys = append(keys, key)
	}
	return keys
}

// HasPGPKey reports whether a Secret has an entry that Flux loads as a PGP key.
func HasPGPKey(secret *unstructured.Unstructured) bool {
	return secret.GetKind() == flux.Secret && slices.ContainsFunc(sets.Keys(nested.Data(secret)), func(entry string) bool { return strings.HasSuffix(entry, ".asc") })
}

func firstOf(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}
