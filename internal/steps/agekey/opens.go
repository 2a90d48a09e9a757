package agekey

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	encryptedFiles = "this cluster's encrypted files"
	pgpHint        = "pass the cluster's key, as `gpg --export-secret-keys --armor FINGERPRINT` prints it, with --sops-pgp-key-file"
)

// OpensTree refuses to start a Flux that could not decrypt its own tree.
func OpensTree() pipeline.Step {
	return pipeline.Guard(func(_ context.Context, s *pipeline.Snapshot) error { return CheckOpensTree(s) })
}

// CheckOpensTree is OpensTree for a step that has changed the keys.
func CheckOpensTree(s *pipeline.Snapshot) error {
	var forAge, forPGP []tree.EncryptedFile
	for _, file := range filesWithoutKey(s) {
		switch {
		case file.KeyServices, len(file.Recipients)+len(file.PGP) == 0:
			s.Warn(file.File+" is encrypted to a key that pilotlight cannot try", "see that Flux has the login of that key service; `pilotlight up --seed FILE` gives it a Secret that you have saved")
		case len(file.PGP) > 0 && s.Live.Running(): // Such a file is no reason to leave the rest unmended.
			s.Warn("no key at hand or in the cluster opens "+file.File, pgpHint)
		case len(file.Recipients) > 0:
			forAge = append(forAge, file)
		default:
			forPGP = append(forPGP, file)
		}
	}
	var errs []error
	if len(forAge) > 0 {
		errs = append(errs, Missing(s, encryptedFiles, describe(forAge)...))
	}
	// An adopted PGP key is among the files that the age key has to open first.
	if len(forPGP) > 0 && !slices.ContainsFunc(s.Before().Adopted, func(saved *tree.Object) bool { return saved.Sealed }) {
		errs = append(errs, missingPGP(s, forPGP))
	}
	return errors.Join(errs...)
}

// filesWithoutKey lists the files for which Flux would have no key.
func filesWithoutKey(s *pipeline.Snapshot) []tree.EncryptedFile {
	before, keys := s.Before(), s.Keys
	// Our key may open a Secret in git that holds another, which Flux then has too.
	for _, ref := range before.KeySecrets() {
		if inGit := before.Secret(ref); inGit != nil && !inGit.Sealed {
			keys = keys.Merge(keyring.InSecret(nested.Bytes(inGit.Unstructured)))
		}
	}
	return sets.Where(before.Ciphertext(), func(file tree.EncryptedFile) bool { return !file.Opened && keys.Only(file.Recipients...).Empty() })
}

// describe says to whom the first few of the files are encrypted.
func describe(files []tree.EncryptedFile) (lines []string) {
	const shown = 5
	for _, file := range files[:min(shown, len(files))] {
		lines = append(lines, file.File+" is encrypted to "+strings.Join(slices.Concat(file.Recipients, file.PGP), ", "))
	}
	if len(files) > shown {
		return append(lines, "and more")
	}
	return lines
}

func missingPGP(s *pipeline.Snapshot, files []tree.EncryptedFile) error {
	refusal := report.Errorf(report.Refused, "there is no PGP key for %s", encryptedFiles).WithDetails(describe(files)...)
	if atHand := s.Keys.PGP().Private(); !atHand.Empty() {
		refusal = report.Errorf(report.Refused, "the PGP key does not open %s", encryptedFiles).WithDetails(describe(files)...).WithDetails("the key at hand is " + atHand.String())
	}
	return refusal.WithHint(pgpHint)
}

// checkNamedPGP refuses a PGP key of the user's that is for none of the PGP
// files, where CheckOpensTree has no reason to.
func (k *Key) checkNamedPGP(s *pipeline.Snapshot) error {
	named := k.options.PGP.Private()
	files := sets.Where(s.Before().Ciphertext(), func(file tree.EncryptedFile) bool { return len(file.PGP) > 0 })
	if named.Empty() || len(files) == 0 || !s.Live.Running() && len(filesWithoutKey(s)) > 0 ||
		slices.ContainsFunc(files, func(file tree.EncryptedFile) bool { return !named.Only(file.PGP...).Empty() }) {
		return nil
	}
	return report.Errorf(report.Refused, "the key of --sops-pgp-key-file opens none of %s", encryptedFiles).
		WithDetails(describe(files)...).WithDetails("that key is " + named.String()).WithHint(pgpHint)
}

// Missing is the refusal for want of the key that opens something.
func Missing(s *pipeline.Snapshot, what string, evidence ...string) error {
	refusal := report.Errorf(report.Refused, "there is no age key for %s", what).WithDetails(evidence...)
	hint := "pass this cluster's key from your backup with --age-key-file; if the key was ever rotated, that is the latest one"
	if !s.Keys.Empty() {
		refusal = report.Errorf(report.Refused, "the age key does not open %s", what).WithDetails(evidence...).
			WithDetails("the key from " + strings.Join(s.Keys.Sources(), ", ") + " is " + strings.Join(s.Keys.Recipients(), ", "))
		hint = "find the right key in your backup, and pass it with --age-key-file; after a rotation, that is the new key and not the one you started with"
	}
	if !keyring.Without(s.Live.Keys, s.Keys.Recipients()).Empty() {
		hint += "; the cluster holds a key that you lack, which `pilotlight secrets export-key FILE` saves"
	}
	return report.ForWantOf("age-key-file", refusal.WithHint("%s", hint))
}

// DecryptionHint is the next step for a Kustomization that does not decrypt.
const DecryptionHint = "add `decryption: {provider: sops, secretRef: {name: sops-age}}` to the Kustomization's spec"
