package bootstrap

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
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
	inTree := recipientsOf(u.draft.Before().Ciphertext())
	if len(inTree) > 0 {
		held := u.keys.Only(inTree...)
		if key, found := firstKey(held.Only(rule.Recipients...), held); found {
			return key, nil
		}
		return secrets.Keyring{}, errKeyRefused
	}
	if isOwn && len(rule.Recipients) > 0 {
		if key, found := firstKey(u.keys.Only(rule.Recipients...)); found {
			return key, nil
		}
		return secrets.Keyring{}, u.missingKey("this cluster's files",
			secrets.ConfigFile+" encrypts those under "+u.path+" to "+strings.Join(rule.Recipients, ", "))
	}

	free := u.keys
	if u.opts.Keys.Key.Empty() && !free.Empty() {
		taken := u.otherClustersRecipients()
		free = free.Only(slices.DeleteFunc(free.Recipients(), func(r string) bool { return slices.Contains(taken, r) })...)
	}
	if key, found := firstKey(u.keys.Only(u.live.keys.Recipients()...), free.Only(rule.Recipients...), free, u.live.keys); found {
		return key, nil
	}
	return u.generateKey()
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

// otherClustersRecipients lists the keys that a second cluster must not take
// unless it is told to: each would open the first one's secrets.
func (u *up) otherClustersRecipients() []string {
	var taken []string
	for _, other := range u.otherClusters() {
		rule, _ := u.ruleAt(sampleFile(other))
		taken = union(taken, rule.Recipients, recipientsOf(tree.Render(u.repo.FS(), tree.Options{Path: other}).Ciphertext()))
	}
	return taken
}

// sampleFile stands for any Secret that a user might encrypt in a folder.
func sampleFile(dir string) string { return path.Join(dir, "secret.sops.yaml") }

// ruleAt gives the creation rule for a file, or the zero Rule.
func (u *up) ruleAt(file string) (secrets.Rule, error) {
	config, err := fs.ReadFile(u.draft.FS(), secrets.ConfigFile)
	if errors.Is(err, fs.ErrNotExist) {
		return secrets.Rule{}, nil
	} else if err != nil {
		return secrets.Rule{}, err
	}
	rule, _, err := secrets.RuleFor(config, file)
	return rule, err
}

// clusterRule gives the rule for the cluster's folder, and whether it is the
// cluster's own rather than one that happens to cover it.
func (u *up) clusterRule() (secrets.Rule, bool, error) {
	rule, err := u.ruleAt(sampleFile(u.path))
	if err != nil || len(rule.Recipients) == 0 {
		return rule, false, err
	}
	neighbour, err := u.ruleAt(sampleFile(path.Join(path.Dir(u.path), "another-cluster")))
	isOwn := neighbour.PathRegex != rule.PathRegex || len(neighbour.Recipients) == 0 ||
		definesFlux(u.draft.Before()) && len(u.otherClusters()) == 0
	return rule, isOwn, err
}

// ruleFor gives a rule that encrypts file to the cluster's key, and adds one to
// .sops.yaml if there is none, so that the sops program does the same.
func (u *up) ruleFor(file string) (secrets.Rule, error) {
	key, err := u.ownKey()
	if err != nil {
		return secrets.Rule{}, err
	}
	rule, err := u.ruleAt(file)
	if err != nil || !key.Only(rule.Recipients...).Empty() {
		return rule, err
	}
	dir := path.Dir(file)
	if draft.Within(u.path, file) {
		dir = u.path
	}
	rule = secrets.Rule{PathRegex: `.*\.ya?ml$`, Recipients: key.Recipients(), EncryptedRegex: "^(data|stringData)$"}
	if dir != "." {
		rule.PathRegex = "^" + regexp.QuoteMeta(dir) + "/" + rule.PathRegex
	}
	u.draft.Because("Encrypt the secrets under " + dir + " to the cluster's age key")
	return rule, u.draft.Edit(secrets.ConfigFile, func(config []byte) ([]byte, error) {
		return secrets.AddRule(config, rule, file)
	})
}

// defineKey settles the key, if the tree decrypts at all.
func (u *up) defineKey(context.Context) error {
	if len(u.keySecrets()) == 0 && u.key == nil {
		return nil
	}
	if u.keysFromCluster {
		u.warn("this machine has no age key, so the cluster's own copy is used",
			"a rebuild needs that key: see that it is backed up, or save it from the Secret in "+u.live.namespace+" now")
	}
	if _, err := u.ownKey(); err != nil {
		if errors.Is(u.key.err, errKeyRefused) {
			return nil
		}
		return u.key.err
	}
	if definesFlux(u.draft.Before()) {
		return nil
	}
	_, err := u.ruleFor(sampleFile(u.path))
	return err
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
