package bootstrap

import (
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	// rotationEntry holds the old and the new key while a rotation is under way.
	rotationEntry = "rotation" + ageKeySuffix
	// rotationManager writes it. Flux would remove a field of the usual manager
	// from a Secret that git defines, just when the commit needs the new key.
	rotationManager = "pilotlight"
)

func (r *rotation) holdsOld(secret *keySecret) bool {
	return rekey.Overlap(secret.keys.Recipients(), r.old.Recipients())
}

// chooseCopies keeps the Secrets that hold an old key or will need the new one,
// and finds the files that still need an old one.
func (r *rotation) chooseCopies() {
	root := r.copies[0]
	r.copies = slices.DeleteFunc(r.copies, func(secret *keySecret) bool {
		others, needsNew := keysWithout(secret.keys, r.old.Recipients()).Recipients(), false
		for _, file := range r.filesDecryptedWith(secret.Ref) {
			switch {
			case rekey.Overlap(file.Recipients, others):
			case rekey.Overlap(file.Recipients, r.key.Recipients()):
				needsNew = true
			case rekey.Overlap(file.Recipients, r.old.Recipients()):
				r.strand(file.File)
			}
		}
		_, unfinished := secret.data()[rotationEntry]
		return secret != root && !needsNew && !r.holdsOld(secret) && !unfinished
	})
}

func (r *rotation) strand(file string) {
	r.stranded = union(r.stranded, []string{file})
	r.need("Flux needs it for " + file)
}

// copiesInGit lists those of the Secrets that Flux itself applies.
func (r *rotation) copiesInGit() []*tree.Object {
	var found []*tree.Object
	for _, secret := range r.copies {
		if inGit := r.draft.Tree().Find("", kindSecret, secret.Namespace, secret.Name); inGit != nil {
			found = append(found, inGit)
		}
	}
	return found
}

// extendCopiesInGit adds the new key beside an old one that is still needed,
// but never to a file that the old one opens.
func (r *rotation) extendCopiesInGit() error {
	var errs []error
	for _, inGit := range r.copiesInGit() {
		exposed := !inGit.Encrypted || slices.ContainsFunc(r.left, func(left rekey.Leftover) bool { return left.File == inGit.File })
		if values := bytesOf(inGit.Unstructured); !exposed && keysIn(values).Only(r.key.Recipients()...).Empty() {
			errs = append(errs, r.draft.SetSecret(inGit, r.keys, map[string][]byte{freeKeyEntry(values): r.key.Marshal()}))
		}
	}
	return errors.Join(errs...)
}

// noteOldKeysInGit finds the files from which Flux would put an old key back.
func (r *rotation) noteOldKeysInGit() {
	for _, inGit := range r.copiesInGit() {
		switch keys := keysIn(bytesOf(inGit.Unstructured)); {
		case keys.Only(r.old.Recipients()...).Empty():
		case keys.Only(r.key.Recipients()...).Empty():
			r.strand(inGit.File)
		default:
			r.need(inGit.File + " holds it")
		}
	}
}

// planAddition gives each copy the new key. It repeats the old one beside it,
// since the commit may replace the entry that holds that.
func (r *rotation) planAddition() plan.Plan {
	var changes plan.Plan
	for _, secret := range r.copies {
		entry, keys := freeKeyEntry(secret.data()), r.key.Keyring
		switch {
		case r.holdsOld(secret):
			entry, keys = rotationEntry, secret.keysOfEntry(rotationEntry).Merge(secret.keys.Only(r.old.Recipients()...)).Merge(keys)
		case !secret.keys.Only(keys.Recipients()...).Empty():
			continue
		case secret.live != nil:
			entry, keys = rotationEntry, secret.keysOfEntry(rotationEntry).Merge(keys)
		}
		changes = append(changes, planSecretAs(rotationManager, r.cluster, secret.Ref, secret.live, map[string][]byte{entry: keys.Marshal()})...)
	}
	for _, change := range changes {
		change.Title = "Add the new key to " + change.Writes[0].String()
	}
	return changes
}

func (s *keySecret) keysOfEntry(name string) secrets.Keyring {
	return keysIn(map[string][]byte{name: s.data()[name]})
}
