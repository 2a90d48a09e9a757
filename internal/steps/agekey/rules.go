package agekey

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// ClusterRule gives the rule for the cluster's folder, and whether it is the
// cluster's own rather than one that happens to cover it.
func ClusterRule(s *pipeline.Snapshot) (rekey.Rule, bool, error) {
	rule, err := rekey.RuleFor(s.Files(), rekey.SampleFile(s.Path))
	if err != nil || len(rule.Recipients) == 0 {
		return rule, false, err
	}
	neighbour, err := rekey.RuleFor(s.Files(), rekey.SampleFile(path.Join(path.Dir(s.Path), "another-cluster")))
	return rule, !neighbour.Same(rule) || s.Before().DefinesFlux() && len(s.OtherClusters()) == 0, err
}

// CreateFile adds a file to the draft, encrypted if its name ends in .sops.yaml.
func (k *Key) CreateFile(e pipeline.Editor, file manifests.File) error {
	if strings.HasSuffix(file.Path, ".sops.yaml") {
		rule, err := k.RuleFor(e, file.Path)
		if err != nil {
			return err
		}
		if file.Content, err = secrets.EncryptSecret(file.Content, rule); err != nil {
			return err
		}
	}
	return e.Draft.Create(file.Path, file.Content)
}

// RuleFor gives a rule that encrypts file to the cluster's key, and adds one to
// .sops.yaml if there is none, so that the sops program does the same.
func (k *Key) RuleFor(e pipeline.Editor, file string) (secrets.Rule, error) {
	key, err := k.Get(e)
	if err != nil {
		return secrets.Rule{}, err
	}
	present, err := rekey.RuleFor(e.Files(), file)
	if err != nil || sets.Overlap(present.Recipients, key.Recipients()) {
		return e.Keys.PGP().Complete(present.Rule), err
	}
	usual, _, err := ClusterRule(e.Snapshot)
	if err = cmp.Or(err, keyring.CheckRecipients("--age-recipient", k.Backups())); err != nil {
		return secrets.Rule{}, err
	}

	// A backup key that opens the cluster's other files has to open this one too.
	recipients := sets.Union(key.Recipients(), k.Backups())
	if sets.Overlap(usual.Recipients, key.Recipients()) {
		recipients = sets.Union(recipients, usual.Recipients)
	}
	dir := path.Dir(file)
	if tree.Within(e.Path, file) && tree.Within(path.Dir(present.Config), e.Path) {
		dir = e.Path
	}
	rule := secrets.Rule{PathRegex: present.RegexFor(dir), Recipients: recipients, EncryptedRegex: "^(data|stringData)$"}
	// Those who open the folder's files with PGP go on doing so, if their public keys are at hand.
	rule.PGP = sets.Where(e.Keys.PGP().Complete(present.Rule).PGP, func(recipient secrets.PGPRecipient) bool { return recipient.PublicKey != nil })
	e.Draft.Because("Encrypt the secrets under " + dir + " to the cluster's age key")
	return rule, e.Draft.Edit(present.Config, func(config []byte) ([]byte, error) {
		return secrets.AddRule(config, rule, present.Relative(file))
	})
}

// AddBackups refuses, or with an update mends, a rule or a file of this cluster
// that lacks one of the Backups.
func (k *Key) AddBackups(e pipeline.Editor) error {
	wanted := k.Backups()
	if len(wanted) == 0 {
		return nil
	}
	disagree := func(file string, recipients []string) []conflict.Conflict {
		return []conflict.Conflict{{
			What: "the age recipients of " + e.Path, Object: &tree.Object{File: file},
			Given: strings.Join(sets.Union(recipients, wanted), ", "), InGit: strings.Join(recipients, ", "),
			Update: func(*draft.Draft) error { return k.encryptToBackups(e) },
		}}
	}
	return conflict.Settle(e.Draft, e.Update, func() ([]conflict.Conflict, error) {
		rule, _, err := ClusterRule(e.Snapshot)
		if err != nil {
			return nil, err
		}
		if len(sets.Without(wanted, rule.Recipients)) > 0 {
			return disagree(rule.Config, rule.Recipients), nil
		}
		if files := k.filesLackingBackups(e.Snapshot); len(files) > 0 {
			return disagree(files[0].Name, files[0].Recipients), nil
		}
		return nil, nil
	})
}

// filesLackingBackups lists the files that the cluster's key opens, and one of the Backups does not.
func (k *Key) filesLackingBackups(s *pipeline.Snapshot) []rekey.File {
	read := tree.NamesOf(s.Tree().Ciphertext())
	return sets.Where(rekey.Find(s.Files()), func(file rekey.File) bool {
		return slices.Contains(read, file.Name) && !k.chosen.Only(file.Recipients...).Empty() && len(sets.Without(k.Backups(), file.Recipients)) > 0
	})
}

func (k *Key) encryptToBackups(e pipeline.Editor) error {
	wanted, sample := k.Backups(), rekey.SampleFile(e.Path)
	if _, err := k.RuleFor(e, sample); err != nil {
		return err
	}
	var errs []error
	governed := []string{sample}
	for _, file := range k.filesLackingBackups(e.Snapshot) {
		if err := file.Reencrypt(e.Draft, k.chosen.WithPGP(e.Keys.PGP()), sets.Union(file.Recipients, wanted)); err != nil {
			errs = append(errs, fmt.Errorf("cannot write %s: %w", file.Name, err))
		}
		governed = append(governed, file.Name)
	}
	for _, file := range governed {
		rule, err := rekey.RuleFor(e.Files(), file)
		if err == nil && sets.Overlap(rule.Recipients, k.chosen.Recipients()) && len(sets.Without(wanted, rule.Recipients)) > 0 {
			err = rule.SetRecipients(e.Draft, sets.Union(rule.Recipients, wanted))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(errs...)
}
