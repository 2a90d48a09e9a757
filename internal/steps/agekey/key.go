// Package agekey settles which age key is the cluster's, and encrypts new files
// to it. It generates a key only when nothing says that the cluster has one:
// during recovery, a new key would look like success and open nothing.
package agekey

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Key is the one that this cluster's new files are encrypted to. It is chosen
// when a step first needs it, and lasts for one attempt.
type Key struct {
	options keyring.Options

	asked  bool
	chosen secrets.Keyring
	err    error
	// treeIsClosed says that err is about files which OpensTree has judged already.
	treeIsClosed bool
	// saveTo is set for a key that this run generates, and note is a comment for that file.
	saveTo, note string
}

// New gives a Key that is yet to be chosen.
func New(options keyring.Options) *Key { return &Key{options: options} }

// Set takes the choice away. If saveTo is not empty, PlanFile saves the key there.
func (k *Key) Set(key secrets.Keyring, saveTo string) {
	k.asked, k.chosen, k.saveTo = true, key, saveTo
}

// Get chooses the key, the first time that it is called.
func (k *Key) Get(e pipeline.Editor) (secrets.Keyring, error) {
	if !k.asked {
		k.asked = true
		k.chosen, k.err = k.choose(e)
	}
	return k.chosen, k.err
}

// Chosen is empty until Get has succeeded.
func (k *Key) Chosen() secrets.Keyring { return k.chosen }

// Backups are the recipients whose private keys stay out of the cluster.
func (k *Key) Backups() []string { return k.options.Recipients }

// File names the file in which this run has found or saved all of keys, or gives "".
func (k *Key) File(s *pipeline.Snapshot, keys secrets.Keyring) string {
	file := k.saveTo
	if sources := keys.Sources(); file == "" {
		if len(sources) != 1 || !k.options.Key.Empty() || s.KeysFromCluster || !keyring.IsFile(sources[0]) {
			return ""
		}
		file = sources[0]
	}
	file, _ = filepath.Abs(file) // It has been read or written there.
	return file
}

func (k *Key) choose(e pipeline.Editor) (secrets.Keyring, error) {
	rule, isOwn, err := ClusterRule(e.Snapshot)
	if err != nil {
		return secrets.Keyring{}, err
	}
	if inTree := tree.RecipientsOf(e.Before().Ciphertext()); len(inTree) > 0 {
		key := k.Among(e.Snapshot, sets.Union(rule.Recipients, inTree), inTree)
		if k.treeIsClosed = key.Empty(); k.treeIsClosed {
			return key, Missing(e.Snapshot, encryptedFiles, describe(filesWithoutKey(e.Snapshot))...)
		}
		return key, nil
	}
	if isOwn && len(rule.Recipients) > 0 {
		key := k.Among(e.Snapshot, rule.Recipients, rule.Recipients)
		if key.Empty() {
			return key, Missing(e.Snapshot, "this cluster's files", rule.Config+" encrypts those under "+e.Path+" to "+strings.Join(rule.Recipients, ", "))
		}
		return key, nil
	}
	return k.chooseFirst(e, rule)
}

// chooseFirst gives a key to a cluster that git names none for.
func (k *Key) chooseFirst(e pipeline.Editor, rule rekey.Rule) (secrets.Keyring, error) {
	if e.WithoutCluster {
		return secrets.Keyring{}, report.Errorf(report.Refused, "git does not say which age key the cluster at %s has, and there is no cluster to ask", e.Path).
			WithHint("run the command with the cluster, or give its folder a rule with its public key in %s", secrets.ConfigFile)
	}
	id, err := e.ClusterID()
	if err != nil {
		return secrets.Keyring{}, err
	}
	madeFor := fmt.Sprintf("%q of %s, in the cluster %s", e.Path, e.URL, id)
	candidates := rekey.Candidates{
		AtHand: e.Keys.Recipients(), Named: !k.options.Key.Empty(), InCluster: e.Live.Keys.Recipients(), InRule: rule.Recipients,
		MadeForIt: keyring.MadeFor(e.Keys, madeFor), Backup: k.Backups(),
	}
	if !candidates.Named && !e.Keys.Empty() {
		candidates.OtherClusters = otherClustersRecipients(e.Snapshot)
	}
	chosen, err := candidates.Choose()
	if err != nil || !e.Keys.Only(chosen).Empty() {
		return e.Keys.Only(chosen), err
	}

	key := e.Live.Keys.Only(chosen)
	if e.KeysFromCluster = !key.Empty(); key.Empty() {
		if k.saveTo, err = keyring.FreeFile(e.Path); err != nil {
			return key, err
		}
		if key, err = secrets.Generate(); err != nil {
			return key, err
		}
		k.note = keyring.Note(key.Recipients()[0], madeFor)
	}
	e.AddKeys(key)
	return key, nil
}

// Among picks one of the usable recipients' keys, and is empty if the user holds
// none. The one that the cluster has comes first, and then the order given, in
// which a backup key is last.
func (k *Key) Among(s *pipeline.Snapshot, order, usable []string) secrets.Keyring {
	held := s.Keys.Only(usable...)
	if held.Empty() {
		return held
	}
	var choices []secrets.Keyring
	for _, keys := range []secrets.Keyring{s.Live.Keys.Only(usable...), keyring.Without(held, k.Backups()), held} {
		for _, recipient := range order {
			choices = append(choices, keys.Only(recipient))
		}
	}
	return keyring.First(choices...)
}

// otherClustersRecipients lists the keys that a second cluster must not take
// unless it is told to: each would open the first one's secrets.
func otherClustersRecipients(s *pipeline.Snapshot) []string {
	var taken []string
	for _, other := range s.OtherClusters() {
		rule, _ := rekey.RuleFor(s.Files(), rekey.SampleFile(other))
		taken = sets.Union(taken, rule.Recipients, tree.RecipientsOf(tree.CiphertextOf(s.Head(), other)))
	}
	return taken
}
