package tree

import (
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// AgeKeySecrets lists the KeySecrets that need an age key. One that serves only
// PGP files is not among them.
func (t *Tree) AgeKeySecrets() []Ref {
	if !t.DefinesFlux() {
		return nil
	}
	return sets.Where(t.KeySecrets(), func(ref Ref) bool {
		files := t.FilesDecryptedWith(ref)
		return len(files) == 0 || len(RecipientsOf(files)) > 0
	})
}

// FilesDecryptedWith lists what Flux opens with the keys of a Secret.
func (t *Tree) FilesDecryptedWith(ref Ref) []EncryptedFile {
	var files []EncryptedFile
	for _, user := range t.DecryptingWith(ref) {
		files = append(files, user.Encrypted...)
	}
	return files
}

// DecryptingWith lists the Kustomizations that take their keys from a Secret.
func (t *Tree) DecryptingWith(ref Ref) []*Kustomization {
	return sets.Where(t.Kustomizations, func(k *Kustomization) bool {
		switch decryption := k.Spec.Decryption; {
		case decryption == nil:
			return false
		case decryption.SecretRef == nil:
			// It uses the controller's own Secret.
			return ref.Namespace == t.Root.Namespace
		default:
			return ref == report.SecretRef(k.Namespace, decryption.SecretRef.Name)
		}
	})
}
