package bootstrap

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// clusterRule gives the rule for the cluster's folder, and whether it is the
// cluster's own rather than one that happens to cover it.
func (u *up) clusterRule() (rekey.Rule, bool, error) {
	rule, err := rekey.RuleFor(u.draft.FS(), rekey.SampleFile(u.path))
	if err != nil || len(rule.Recipients) == 0 {
		return rule, false, err
	}
	neighbour, err := rekey.RuleFor(u.draft.FS(), rekey.SampleFile(path.Join(path.Dir(u.path), "another-cluster")))
	return rule, !neighbour.Same(rule) || definesFlux(u.draft.Before()) && len(u.otherClusters()) == 0, err
}

// ruleFor gives a rule that encrypts file to the cluster's key, and adds one to
// .sops.yaml if there is none, so that the sops program does the same.
func (u *up) ruleFor(file string) (secrets.Rule, error) {
	key, err := u.ownKey()
	if err != nil {
		return secrets.Rule{}, err
	}
	present, err := rekey.RuleFor(u.draft.FS(), file)
	if err != nil || rekey.Overlap(present.Recipients, key.Recipients()) {
		return present.Rule, err
	}
	usual, _, err := u.clusterRule()
	if err != nil {
		return secrets.Rule{}, err
	}
	if checkRecipients("--age-recipient", u.opts.Keys.Recipients) != nil {
		return secrets.Rule{}, errKeyRefused
	}
	// A backup key that opens the cluster's other files has to open this one too.
	recipients := union(key.Recipients(), u.opts.Keys.Recipients)
	if rekey.Overlap(usual.Recipients, key.Recipients()) {
		recipients = union(recipients, usual.Recipients)
	}
	dir := path.Dir(file)
	if draft.Within(u.path, file) && draft.Within(path.Dir(present.Config), u.path) {
		dir = u.path
	}
	rule := secrets.Rule{PathRegex: present.RegexFor(dir), Recipients: recipients, EncryptedRegex: "^(data|stringData)$"}
	u.draft.Because("Encrypt the secrets under " + dir + " to the cluster's age key")
	return rule, u.draft.Edit(present.Config, func(config []byte) ([]byte, error) {
		return secrets.AddRule(config, rule, present.Relative(file))
	})
}

// checkRecipients tries the recipients out, so that a private key among them is never shown.
func checkRecipients(flag string, recipients []string) error {
	if len(recipients) == 0 {
		return nil
	}
	if _, err := secrets.Encrypt([]byte("test"), secrets.Binary, secrets.Rule{Recipients: recipients}); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// recipientConflicts finds a rule or a file of this cluster that lacks one of
// the recipients that the user asked for.
func (u *up) recipientConflicts() ([]conflict, error) {
	wanted := u.opts.Keys.Recipients
	if len(wanted) == 0 {
		return nil, nil
	}
	disagree := func(file string, recipients []string) []conflict {
		return []conflict{{
			what: "the age recipients of " + u.path, object: &tree.Object{File: file}, update: u.addRecipients,
			given: strings.Join(union(recipients, wanted), ", "), inGit: strings.Join(recipients, ", "),
		}}
	}
	rule, _, err := u.clusterRule()
	if err != nil {
		return nil, err
	}
	if len(rekey.Without(wanted, rule.Recipients)) > 0 {
		return disagree(rule.Config, rule.Recipients), nil
	}
	if files := u.filesLacking(wanted); len(files) > 0 {
		return disagree(files[0].Name, files[0].Recipients), nil
	}
	return nil, nil
}

// filesLacking lists the files that the cluster's key opens, and some recipient does not.
func (u *up) filesLacking(recipients []string) []rekey.File {
	read := namesOf(u.draft.Tree().Ciphertext())
	return slices.DeleteFunc(rekey.Find(u.draft.FS()), func(file rekey.File) bool {
		return !slices.Contains(read, file.Name) || u.key.Only(file.Recipients...).Empty() || len(rekey.Without(recipients, file.Recipients)) == 0
	})
}

func (u *up) addRecipients() error {
	wanted, sample := u.opts.Keys.Recipients, rekey.SampleFile(u.path)
	if _, err := u.ruleFor(sample); err != nil {
		return err
	}
	var errs []error
	governed := []string{sample}
	for _, file := range u.filesLacking(wanted) {
		if err := file.Reencrypt(u.draft, u.key.Keyring, union(file.Recipients, wanted)); err != nil {
			errs = append(errs, fmt.Errorf("cannot write %s: %w", file.Name, err))
		}
		governed = append(governed, file.Name)
	}
	for _, file := range governed {
		rule, err := rekey.RuleFor(u.draft.FS(), file)
		if err == nil && rekey.Overlap(rule.Recipients, u.key.Recipients()) && len(rekey.Without(wanted, rule.Recipients)) > 0 {
			err = rule.SetRecipients(u.draft, union(rule.Recipients, wanted))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(errs...)
}

func namesOf(files []tree.EncryptedFile) []string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.File
	}
	return names
}
