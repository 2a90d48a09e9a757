package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// ageKeySuffix marks the entries of a Secret that kustomize-controller loads.
const ageKeySuffix = ".agekey"

// KeyOptions say where the age key is.
type KeyOptions struct {
	// Key is a key that the user named. If it is empty, keys are looked for
	// where sops looks, but a new cluster takes none of those.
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
	// saveTo is set for a key that this run generates, and note is a comment for that file.
	saveTo, note string
	err          error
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
	return u.chooseFirstKey(rule)
}

// chooseFirstKey gives a key to a cluster that git names none for.
func (u *up) chooseFirstKey(rule rekey.Rule) (secrets.Keyring, error) {
	id, err := u.clusterID()
	if err != nil {
		return secrets.Keyring{}, err
	}
	madeFor := fmt.Sprintf("%q of %s, in the cluster %s", u.path, u.url, id)
	candidates := rekey.Candidates{
		AtHand: u.keys.Recipients(), Named: !u.opts.Keys.Key.Empty(), InCluster: u.live.keys.Recipients(), InRule: rule.Recipients,
		MadeForIt: keysMadeFor(u.keys, madeFor), Backup: u.opts.Keys.Recipients,
	}
	if !candidates.Named && !u.keys.Empty() {
		candidates.OtherClusters = u.otherClustersRecipients()
	}
	chosen, err := candidates.Choose()
	if err != nil || !u.keys.Only(chosen).Empty() {
		return u.keys.Only(chosen), err
	}
	key := u.live.keys.Only(chosen)
	if u.keysFromCluster = !key.Empty(); key.Empty() {
		if key, err = u.generateKey(madeFor); err != nil {
			return key, err
		}
	}
	u.keys = u.keys.Merge(key)
	u.draft.UseKeys(u.keys)
	return key, nil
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

func (u *up) generateKey(madeFor string) (key secrets.Keyring, err error) {
	if u.key.saveTo, err = freeKeyFile(u.path); err != nil {
		return key, err
	}
	if key, err = secrets.Generate(); err == nil {
		u.key.note = keyNote(key.Recipients()[0], madeFor)
	}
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
	if err := checkRecipients("--age-recipient", u.opts.Keys.Recipients); err != nil {
		return err
	}
	if !definesFlux(u.draft.Before()) {
		if _, err := u.ruleFor(rekey.SampleFile(u.path)); err != nil {
			return err
		}
	}
	return u.settle(u.recipientConflicts)
}
