package bootstrap

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// ageKeySuffix marks the entries of a Secret that kustomize-controller loads.
const ageKeySuffix = ".agekey"

// KeyOptions say where the age key is.
type KeyOptions struct {
	// Key is a key that the user named. If it is empty, keys are looked for
	// where sops looks.
	Key secrets.Keyring
	// Passphrase, if set, is asked to unlock a key file that is found that way.
	Passphrase func(source string) (string, error)
	// Recipients are more public keys to encrypt to, such as a backup key's.
	// Their private keys stay out of the cluster.
	Recipients []string
}

// clusterKey is the age key that this cluster's new files are encrypted to.
type clusterKey struct {
	secrets.Keyring
	// saveTo is set for a key that this run generates.
	saveTo string
	err    error
}

// spareKeyFile is where a cluster's key goes when sops's own file is taken.
func (s *snapshot) spareKeyFile() (string, error) {
	usual, err := secrets.DefaultKeyFile()
	name := strings.ReplaceAll(path.Join("pilotlight", s.path), "/", "-") + ageKeySuffix
	return filepath.Join(filepath.Dir(usual), name), err
}

// completeKeys adds a key that an earlier run saved beside sops's file, and
// falls back on the cluster's own.
func (s *snapshot) completeKeys() error {
	if spare, err := s.spareKeyFile(); err == nil {
		if data, err := os.ReadFile(spare); err == nil {
			saved, err := secrets.ParseKeyring(spare, data)
			if err != nil {
				return err
			}
			s.keys = saved.Merge(s.keys)
		}
	}
	if s.keys.Empty() && !s.live.keys.Empty() {
		s.keys, s.keysFromCluster = s.live.keys, true
	}
	return nil
}

// ownKey chooses the cluster's key the first time that a step needs it.
func (u *up) ownKey() (secrets.Keyring, error) {
	if u.key == nil {
		u.key = &clusterKey{}
		u.key.Keyring, u.key.err = u.chooseKey()
	}
	if u.key.err != nil {
		return secrets.Keyring{}, errKeyRefused
	}
	return u.key.Keyring, nil
}

// errKeyRefused stands for a refusal that guardCiphertext or defineKey reports.
var errKeyRefused = errors.New("there is no usable age key")

// chooseKey generates a key only when nothing says that the cluster has one.
// During recovery, a new key would look like success and open nothing.
func (u *up) chooseKey() (secrets.Keyring, error) {
	rule, isOwn, err := u.clusterRule()
	if err != nil {
		return secrets.Keyring{}, err
	}
	if inTree := recipientsOf(u.draft.Before().Ciphertext()); len(inTree) > 0 {
		if key, found := u.keyAmong(union(rule.Recipients, inTree), inTree); found {
			return key, nil
		}
		return secrets.Keyring{}, errKeyRefused
	}
	if isOwn && len(rule.Recipients) > 0 {
		if key, found := u.keyAmong(rule.Recipients, rule.Recipients); found {
			return key, nil
		}
		return secrets.Keyring{}, u.missingKey("this cluster's files",
			rule.Config+" encrypts those under "+u.path+" to "+strings.Join(rule.Recipients, ", "))
	}

	free := keysWithout(u.keys, u.opts.Keys.Recipients)
	named := free
	if u.opts.Keys.Key.Empty() && !free.Empty() {
		named, free = secrets.Keyring{}, keysWithout(free, u.otherClustersRecipients())
	}
	// A key that merely lies on this machine does not displace the cluster's.
	if key, found := firstKey(u.keys.Only(u.live.keys.Recipients()...), free.Only(rule.Recipients...), named, u.live.keys, free); found {
		if u.keys.Only(key.Recipients()...).Empty() {
			u.keys, u.keysFromCluster = u.keys.Merge(key), true
			u.draft.UseKeys(u.keys)
		}
		return key, nil
	}
	return u.generateKey()
}

// keyAmong picks one of the usable recipients' keys, if the user holds any. The
// one that the cluster has comes first, and then the order given, in which a
// backup key is last.
func (u *up) keyAmong(order, usable []string) (secrets.Keyring, bool) {
	held := u.keys.Only(usable...)
	if held.Empty() {
		return held, false
	}
	var choices []secrets.Keyring
	for _, keys := range []secrets.Keyring{u.live.keys.Only(usable...), keysWithout(held, u.opts.Keys.Recipients), held} {
		for _, recipient := range order {
			choices = append(choices, keys.Only(recipient))
		}
	}
	return firstKey(choices...)
}

func keysWithout(keys secrets.Keyring, unwanted []string) secrets.Keyring {
	return keys.Only(rekey.Without(keys.Recipients(), unwanted)...)
}

// firstKey returns the first identity of the first keyring that has any.
func firstKey(choices ...secrets.Keyring) (secrets.Keyring, bool) {
	for _, keys := range choices {
		if !keys.Empty() {
			return keys.Only(keys.Recipients()[0]), true
		}
	}
	return secrets.Keyring{}, false
}

func recipientsOf(files []tree.EncryptedFile) []string {
	var recipients []string
	for _, file := range files {
		recipients = union(recipients, file.Recipients)
	}
	return recipients
}

func (u *up) generateKey() (secrets.Keyring, error) {
	file, err := secrets.DefaultKeyFile()
	if _, statErr := os.Lstat(file); err == nil && statErr == nil {
		file, err = u.spareKeyFile()
	}
	if err != nil {
		return secrets.Keyring{}, err
	}
	key, err := secrets.Generate()
	u.key.saveTo, u.keys = file, u.keys.Merge(key)
	u.draft.UseKeys(u.keys)
	return key, err
}

func (u *up) otherClusters() []string {
	return slices.DeleteFunc(slices.Clone(u.clusters()), func(cluster string) bool { return cluster == u.path })
}

func ciphertextOf(files fs.FS, cluster string) []tree.EncryptedFile {
	return tree.Render(files, tree.Options{Path: cluster}).Ciphertext()
}

// otherClustersRecipients lists the keys that a second cluster must not take
// unless it is told to: each would open the first one's secrets.
func (u *up) otherClustersRecipients() []string {
	var taken []string
	for _, other := range u.otherClusters() {
		rule, _ := rekey.RuleFor(u.draft.FS(), rekey.SampleFile(other))
		taken = union(taken, rule.Recipients, recipientsOf(ciphertextOf(u.repo.FS(), other)))
	}
	return taken
}

// defineKey settles the key, if the tree decrypts at all.
func (u *up) defineKey(context.Context) error {
	if len(u.keySecrets()) == 0 && u.key == nil {
		return nil
	}
	if _, err := u.ownKey(); err != nil {
		if errors.Is(u.key.err, errKeyRefused) {
			return nil
		}
		return u.key.err
	}
	if u.keysFromCluster {
		u.warn("this machine has no age key of this cluster, so the cluster's own copy is used",
			"a rebuild needs that key: unless it is backed up, save it now with `pilotlight secrets export-key FILE`")
	}
	if err := checkRecipients(u.opts.Keys.Recipients); err != nil {
		return err
	}
	if !definesFlux(u.draft.Before()) {
		if _, err := u.ruleFor(rekey.SampleFile(u.path)); err != nil {
			return err
		}
	}
	return u.settle(u.recipientConflicts)
}

// planKeyFile puts a new key on disk. It comes before every other change, so
// that nothing is ever encrypted to a key that could be lost.
func (u *up) planKeyFile(context.Context) (plan.Plan, error) {
	if u.key == nil || u.key.saveTo == "" {
		return nil, nil
	}
	return plan.Plan{{
		Title:  "Save a new age key",
		Writes: []Change{{Verb: report.Create, Ref: report.Ref{Kind: kindAgeKey, Name: u.key.saveTo}}},
		Apply: func(context.Context) error {
			if err := u.key.Save(u.key.saveTo); errors.Is(err, fs.ErrExist) {
				return errStale
			} else if err != nil {
				return err
			}
			u.warn("back up the new age key "+u.key.saveTo, "keep a copy away from this machine: the repository and this key rebuild the cluster")
			return nil
		},
	}}, nil
}
