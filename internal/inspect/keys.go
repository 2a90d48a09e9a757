package inspect

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/ssa/utils"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// keysAtHand are the age keys that Check has. It looks where sops looks only
// when it meets ciphertext, since that may run a command or ask for a passphrase.
type keysAtHand struct {
	report.Sink
	named     secrets.Keyring
	discover  func() secrets.Keyring
	byCluster map[string]lazyKeys
}

type lazyKeys func() secrets.Keyring

func (keys lazyKeys) DecryptUnverified(data []byte, format secrets.Format) ([]byte, error) {
	return keys().DecryptUnverified(data, format)
}

func (keys lazyKeys) decrypt(data []byte, format secrets.Format) ([]byte, error) {
	return keys().Decrypt(data, format)
}

func newKeys(ctx context.Context, opts keyring.Options, events report.Sink) *keysAtHand {
	k := &keysAtHand{Sink: events, named: opts.Key, byCluster: map[string]lazyKeys{}}
	k.discover = sync.OnceValue(func() secrets.Keyring {
		found, err := secrets.Discover(ctx, opts.Passphrase)
		k.warnOfMissingKey(err)
		return found
	})
	return k
}

func (k *keysAtHand) warnOfMissingKey(err error) {
	for _, problem := range report.Split(err) {
		k.Warn("going on without an age key: "+problem.Error(), problem.Hint)
	}
}

// of gives the keys that `up` would have for a cluster.
func (k *keysAtHand) of(cluster string) lazyKeys {
	k.byCluster[cluster] = sync.OnceValue(func() secrets.Keyring {
		if !k.named.Empty() {
			return k.named
		}
		keys, err := keyring.WithSpare(k.discover(), cluster)
		k.warnOfMissingKey(err)
		return keys
	})
	return k.byCluster[cluster]
}

// areMeantFor says whether the keys are sure to be meant for t, or may be those
// of other clusters, as in a CI job that holds one key and checks them all.
func (k *keysAtHand) areMeantFor(t *tree.Tree, all []*tree.Tree) (own, stray bool) {
	files := slices.DeleteFunc(t.Ciphertext(), func(file tree.EncryptedFile) bool { return len(file.Recipients) == 0 })
	if len(files) == 0 {
		return false, false
	}
	keys := k.byCluster[t.Path]()
	fits := func(t *tree.Tree) bool { return !keys.Only(tree.RecipientsOf(t.Ciphertext())...).Empty() }
	if !k.named.Empty() && (len(all) == 1 || !slices.ContainsFunc(all, fits)) {
		return true, false
	}
	common := slices.DeleteFunc(slices.Clone(files[0].Recipients), func(recipient string) bool {
		return slices.ContainsFunc(files, func(file tree.EncryptedFile) bool { return !slices.Contains(file.Recipients, recipient) })
	})
	// Another key that opens every file is the cluster's, and ours only a guest.
	own = fits(t) && (len(common) == 0 || !keys.Only(common...).Empty())
	return own, !own && !keys.Empty()
}

// concealVariables keeps the values of substituted Secrets out of all that is
// printed. A short value would mask common words.
func (k *keysAtHand) concealVariables(t *tree.Tree) {
	const shortest = 8
	for _, value := range check.SecretVariables(t) {
		if len(strings.TrimSpace(value)) >= shortest {
			k.Conceal(value)
		}
	}
}

// inSops tells the Secrets that `up` could seed a cluster with. Their names can
// mostly be read without a key.
func (k *keysAtHand) inSops(r *repository, cluster string) func(report.Ref) bool {
	held := sync.OnceValue(func() map[report.Ref]bool {
		refs := map[report.Ref]bool{}
		for file, data := range tree.YAMLFiles(r.files, ".") {
			if envelope, _ := secrets.Inspect(data, secrets.YAML); len(envelope.Recipients) == 0 || tree.IsOfAnotherCluster(file, cluster, r.clusters()) {
				continue
			}
			if plain, err := k.byCluster[cluster].DecryptUnverified(data, secrets.YAML); err == nil {
				data = plain
			}
			objects, _ := utils.ReadObjects(bytes.NewReader(data)) // What does not parse holds no Secret.
			for _, object := range objects {
				refs[report.Ref{Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}] = true
			}
		}
		return refs
	})
	return func(ref report.Ref) bool { return held()[ref] || held()[report.Ref{Kind: ref.Kind, Name: ref.Name}] }
}
