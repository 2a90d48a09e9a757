package agekey

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Settle chooses the key, if the tree decrypts at all, and saves a new one.
func (k *Key) Settle() pipeline.Step {
	return pipeline.Funcs{
		Edits: func(_ context.Context, e pipeline.Editor) error { return k.settle(e) },
		Plans: func(_ context.Context, s *pipeline.Snapshot) (plan.Plan, error) { return k.PlanFile(s), nil },
	}
}

func (k *Key) settle(e pipeline.Editor) error {
	if len(e.Tree().AgeKeySecrets()) == 0 && !k.asked {
		return nil
	}
	switch _, err := k.Get(e); {
	case k.treeIsClosed:
		return nil
	case err != nil:
		return err
	}
	if e.KeysFromCluster {
		e.Warn("this machine has no age key of this cluster, so the cluster's own copy is used",
			"a rebuild needs that key: unless it is backed up, save it now with `pilotlight secrets export-key FILE`")
	}
	if err := keyring.CheckRecipients("--age-recipient", k.Backups()); err != nil {
		return err
	}
	if !e.Before().DefinesFlux() {
		if _, err := k.RuleFor(e, rekey.SampleFile(e.Path)); err != nil {
			return err
		}
	}
	return k.AddBackups(e)
}

// PlanFile puts a new key on disk. It comes before every other change, so that
// nothing is ever encrypted to a key that could be lost.
func (k *Key) PlanFile(s *pipeline.Snapshot) plan.Plan {
	if k.saveTo == "" {
		return nil
	}
	return change.One("Save a new age key", report.Create, report.Ref{Kind: report.KindAgeKey, Name: k.saveTo}, func(plan.WriteContext) error {
		if err := k.chosen.SaveWithComment(k.saveTo, k.note); errors.Is(err, fs.ErrExist) {
			return pipeline.ErrStale
		} else if err != nil {
			return err
		}
		s.Warn("back up the new age key "+k.saveTo, "keep a copy away from this machine: the repository and this key rebuild the cluster")
		return nil
	}).In(plan.KeyFile)
}

const encryptedFiles = "this cluster's encrypted files"

// OpensTree refuses to start a Flux that could not decrypt its own tree.
func OpensTree() pipeline.Step {
	return pipeline.Guard(func(_ context.Context, s *pipeline.Snapshot) error { return CheckOpensTree(s) })
}

// CheckOpensTree is OpensTree for a step that has changed the keys.
func CheckOpensTree(s *pipeline.Snapshot) error {
	for _, file := range filesWithoutKey(s) {
		if needsOtherKey(file) {
			s.Warn(file.File+" is encrypted to a key that pilotlight cannot give the cluster", "give Flux that PGP key or key service by hand")
		}
	}
	if closed := describeFilesWithoutKey(s); len(closed) > 0 {
		return Missing(s, encryptedFiles, closed...)
	}
	return nil
}

func needsOtherKey(file tree.EncryptedFile) bool { return file.OtherKeys || len(file.Recipients) == 0 }

// filesWithoutKey lists the files for which Flux would have no age key.
func filesWithoutKey(s *pipeline.Snapshot) []tree.EncryptedFile {
	before, keys := s.Before(), s.Keys
	// Our key may open a Secret in git that holds another, which Flux then has too.
	for _, ref := range before.KeySecrets() {
		if inGit := before.Secret(ref); inGit != nil && !inGit.Sealed {
			keys = keys.Merge(keyring.InSecret(nested.Bytes(inGit.Unstructured)))
		}
	}
	return sets.Where(before.Ciphertext(), func(file tree.EncryptedFile) bool { return keys.Only(file.Recipients...).Empty() })
}

// describeFilesWithoutKey describes the first few of those that only an age key opens.
func describeFilesWithoutKey(s *pipeline.Snapshot) (lines []string) {
	const shown = 5
	for _, file := range filesWithoutKey(s) {
		if !needsOtherKey(file) {
			lines = append(lines, file.File+" is encrypted to "+strings.Join(file.Recipients, ", "))
		}
	}
	if len(lines) > shown {
		return append(lines[:shown], "and more")
	}
	return lines
}

// Missing is the refusal for want of the key that opens something.
func Missing(s *pipeline.Snapshot, what string, evidence ...string) error {
	refusal := report.Errorf(report.Refused, "there is no age key for %s", what).WithDetails(evidence...)
	if !s.Keys.Empty() {
		refusal = report.Errorf(report.Refused, "the age key does not open %s", what).WithDetails(evidence...).
			WithDetails("the key from " + strings.Join(s.Keys.Sources(), ", ") + " is " + strings.Join(s.Keys.Recipients(), ", "))
	}
	return report.ForWantOf("age-key-file", refusal.WithHint("pass this cluster's key from your backup with --age-key-file; a new key cannot stand in for it"))
}

// DecryptionHint is the next step for a Kustomization that does not decrypt.
const DecryptionHint = "add decryption: {provider: sops, secretRef: {name: sops-age}} to the Kustomization's spec"
