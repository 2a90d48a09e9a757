package pipeline

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Seeds are the objects that the user has supplied from files.
func (r *Repository) Seeds() []*tree.Object { return r.seeds }

// Seed finds one of the Seeds, or gives nil.
func (r *Repository) Seed(ref report.Ref) *tree.Object {
	if i := slices.IndexFunc(r.seeds, func(seed *tree.Object) bool { return seed.Ref() == ref }); i >= 0 {
		return r.seeds[i]
	}
	return nil
}

// SavedData gives the values of a Secret that was adopted or is among the Seeds, or none.
func (r *Repository) SavedData(ref report.Ref) map[string][]byte {
	if saved := cmp.Or(r.Seed(ref), r.Before().AdoptedCopy(ref)); saved != nil && !saved.Sealed {
		return nested.Bytes(saved.Unstructured)
	}
	return nil
}

func (r *Repository) allKeys() secrets.Keyring { return r.Keys.Merge(r.savedKeys) }

func (r *Repository) canDecrypt() bool {
	return !r.allKeys().Empty() || !r.Keys.PGP().Private().Empty()
}

// findMoreKeys gathers the PGP keys that git and the cluster hold, and the
// savedKeys. It reports whether a new one may open more of the tree.
func (r *Repository) findMoreKeys() bool {
	count := func() int { return len(r.allKeys().Recipients()) + len(r.Keys.PGP().Private().Fingerprints()) }
	t, known := r.Before(), count()
	for _, file := range t.Files(func(name string) bool { return strings.HasSuffix(name, keyring.PGPSuffix) }) {
		r.Keys = r.Keys.WithPGP(secrets.PGPKeysIn(t.ReadFile(file)))
	}
	files := t.Ciphertext()
	usesPGP := slices.ContainsFunc(files, func(file tree.EncryptedFile) bool { return len(file.PGP) > 0 })
	for _, ref := range t.KeySecrets() {
		r.savedKeys = r.savedKeys.Merge(keyring.InSecret(r.SavedData(ref)))
		if usesPGP {
			present, _ := r.inCluster(ref) // What cannot be read holds no key.
			r.Keys = r.Keys.WithPGP(keyring.PGPInSecret(nested.Bytes(present)))
		}
	}
	if usesPGP {
		// A Secret that was made by hand may have had another name than git now gives it.
		for _, secret := range r.looseSecrets() {
			r.Keys = r.Keys.WithPGP(keyring.PGPInSecret(nested.Bytes(secret.Unstructured)))
		}
	}
	return count() > known && slices.ContainsFunc(files, func(file tree.EncryptedFile) bool { return !file.Opened })
}
