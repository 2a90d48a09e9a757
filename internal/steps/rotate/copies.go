package rotate

import (
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	// rotationEntry holds the old and the new key while a rotation is under way.
	rotationEntry = "rotation" + keyring.Suffix
	// rotationManager writes it. Flux would remove a field of the usual manager
	// from a Secret that git defines, just when the commit needs the new key.
	rotationManager = "pilotlight"
)

func (a *attempt) holdsOld(secret *live.KeySecret) bool {
	return sets.Overlap(secret.Keys.Recipients(), a.old.Recipients())
}

func (a *attempt) holdsNew(keys secrets.Keyring) bool {
	return sets.Overlap(keys.Recipients(), a.newKey().Recipients())
}

func isUnfinished(secret *live.KeySecret) bool {
	_, found := secret.Data()[rotationEntry]
	return found
}

func keysOfEntry(secret *live.KeySecret, name string) secrets.Keyring {
	return keyring.InSecret(map[string][]byte{name: secret.Data()[name]})
}

// chooseCopies keeps the Secrets that hold an old key or will need the new one,
// and finds the files that still need an old one.
func (a *attempt) chooseCopies() {
	root := a.copies[0]
	a.copies = sets.Where(a.copies, func(secret *live.KeySecret) bool {
		others, needsNew := sets.Without(secret.Keys.Recipients(), a.old.Recipients()), false
		for _, file := range a.Tree().FilesDecryptedWith(secret.Ref) {
			switch {
			case sets.Overlap(file.Recipients, others):
			case sets.Overlap(file.Recipients, a.newKey().Recipients()):
				needsNew = true
			case sets.Overlap(file.Recipients, a.old.Recipients()):
				a.noteUnmovedFile(file.File)
			}
		}
		return secret == root || needsNew || a.holdsOld(secret) || isUnfinished(secret)
	})
}

// copiesInGit lists those of the Secrets that Flux itself applies.
func (a *attempt) copiesInGit() (found []*tree.Object) {
	for _, secret := range a.copies {
		if inGit := a.Tree().Secret(secret.Ref); inGit != nil {
			found = append(found, inGit)
		}
	}
	return found
}

// extendCopiesInGit adds the new key beside an old one that is still needed,
// but never to a file that the old one opens.
func (a *attempt) extendCopiesInGit(e pipeline.Editor) error {
	var errs []error
	for _, inGit := range a.copiesInGit() {
		exposed := !inGit.Encrypted || slices.ContainsFunc(a.left, func(left rekey.Leftover) bool { return left.File == inGit.File })
		if values := nested.Bytes(inGit.Unstructured); !exposed && !a.holdsNew(keyring.InSecret(values)) {
			errs = append(errs, e.Draft.SetSecret(inGit, e.Keys, map[string][]byte{keyring.FreeEntry(values): a.newKey().Marshal()}))
		}
	}
	return errors.Join(errs...)
}

// noteOldKeysInGit finds the files from which Flux would put an old key back.
func (a *attempt) noteOldKeysInGit() {
	for _, inGit := range a.copiesInGit() {
		switch keys := keyring.InSecret(nested.Bytes(inGit.Unstructured)); {
		case !sets.Overlap(keys.Recipients(), a.old.Recipients()):
		case !a.holdsNew(keys):
			a.noteUnmovedFile(inGit.File)
		default:
			a.keepOldKey(inGit.File + " holds it")
		}
	}
}

// planAddition gives each copy the new key. It repeats the old one beside it,
// since the commit may replace the entry that holds that.
func (a *attempt) planAddition() (changes plan.Plan) {
	for _, secret := range a.copies {
		entry, keys := keyring.FreeEntry(secret.Data()), a.newKey()
		switch {
		case a.holdsOld(secret):
			entry, keys = rotationEntry, keysOfEntry(secret, rotationEntry).Merge(secret.Keys.Only(a.old.Recipients()...)).Merge(keys)
		case a.holdsNew(secret.Keys):
			continue
		case secret.Present != nil:
			entry, keys = rotationEntry, keysOfEntry(secret, rotationEntry).Merge(keys)
		}
		changes = append(changes, change.SecretAs(rotationManager, a.Cluster, secret.Ref, secret.Present, map[string][]byte{entry: keys.Marshal()})...)
	}
	for _, each := range changes {
		each.Title = "Add the new key to " + each.Writes[0].String()
	}
	return changes
}
