package pipeline

import (
	"bytes"
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Repository is git as Flux would read it with the edits so far, and the keys at hand.
type Repository struct {
	*remote.Clone
	// Keys are the user's or, when the user has none, the cluster's.
	Keys            secrets.Keyring
	KeysFromCluster bool
	// Pin is set when the files are not the branch's, but those of the tag, commit
	// or artifact that Flux reads. No edit of those can be pushed.
	Pin *remote.Content

	events report.Sink
	head   fs.FS
	// branch has the branch's files, and pinnedBy is their tree if there is a Pin.
	branch   fs.FS
	pinnedBy *tree.Tree
	draft    *draft.Draft
	// inCluster reads an object of the core group, or gives nil.
	inCluster    func(report.Ref) (*unstructured.Unstructured, error)
	looseSecrets func() []*tree.Object
	// seeds are the objects that the user has supplied.
	seeds []*tree.Object
	// savedKeys are the age keys in the saved copies of Flux's key Secrets. They
	// open the tree, but may be a tenant's, and so are not among Keys.
	savedKeys secrets.Keyring

	// placeholders and undisguised are set in a rehearsal.
	placeholders Placeholders
	undisguised  *Repository
}

// Placeholders stand in for what the keys would open.
type Placeholders interface {
	tree.Decrypter
	// ObjectsIn lists the objects of a sops file.
	ObjectsIn(file []byte) []*unstructured.Unstructured
	// For gives a copy of a Secret that has no real value.
	For(secret *unstructured.Unstructured) *unstructured.Unstructured
}

// NewRepository renders the cluster of a clone from head, which has its files.
// inCluster reads the Secrets and ConfigMaps that the tree lacks.
func NewRepository(clone *remote.Clone, head fs.FS, keys secrets.Keyring, inCluster func(report.Ref) (*unstructured.Unstructured, error), events report.Sink) (*Repository, *draft.Draft) {
	r := &Repository{Clone: clone, Keys: keys, events: events, head: head, branch: head, draft: &draft.Draft{}, inCluster: inCluster}
	r.render()
	return r, r.draft
}

// Head is the repository's files without any edit.
func (r *Repository) Head() fs.FS { return r.head }

// Tree is what Flux would apply with the edits so far.
func (r *Repository) Tree() *tree.Tree { return r.draft.Tree() }

// Before is what Flux would apply without any edit.
func (r *Repository) Before() *tree.Tree { return r.draft.Before() }

// Files are the repository's, with the edits so far.
func (r *Repository) Files() fs.FS { return r.draft.FS() }

// Commits lists what there is to push, in order.
func (r *Repository) Commits() []draft.Commit { return r.draft.Commits() }

// Vanishing lists the objects that the edits take out of the tree.
func (r *Repository) Vanishing() []*tree.Object { return r.draft.Vanishing() }

// OtherClusters lists the folders of all clusters but this one. The folder from
// which this one's root is applied by hand is no cluster of its own.
func (r *Repository) OtherClusters() []string {
	root := r.Before().Root.Definition
	return sets.Where(r.Clusters(), func(dir string) bool { return dir != r.Path && (!root.ByHand || dir != path.Dir(root.File)) })
}

// SourceURL is the address of the root's source, with the edits so far.
func (r *Repository) SourceURL() git.URL { return r.SyncURL(r.Tree().Access().URL) }

// SecretInGit finds a readable Secret in the tree, or else in any sops file.
func (r *Repository) SecretInGit(ref report.Ref) *tree.Object {
	if found := r.Tree().Secret(ref); found != nil && !found.Sealed {
		return found
	}
	return r.LooseSecret(ref)
}

// Login is SecretInGit for a credential that pilotlight itself uses, which is
// real in a rehearsal too.
func (r *Repository) Login(ref report.Ref) *tree.Object {
	return cmp.Or(r.undisguised, r).SecretInGit(ref)
}

// LooseSecret finds a Secret in any of the repository's sops files. People keep
// what Flux needs before it can read git outside of what Flux applies.
func (r *Repository) LooseSecret(ref report.Ref) *tree.Object {
	for _, secret := range r.looseSecrets() {
		if ref.Kind == flux.Secret && secret.GetName() == ref.Name && cmp.Or(secret.GetNamespace(), ref.Namespace) == ref.Namespace {
			found := &tree.Object{Unstructured: secret.DeepCopy(), File: secret.File, Encrypted: true}
			found.SetNamespace(ref.Namespace)
			return found
		}
	}
	return nil
}

// render starts a draft with no edits. What one key opens may hold another.
func (r *Repository) render() {
	r.renderOnce()
	for r.placeholders == nil && r.findMoreKeys() {
		r.renderOnce()
	}
}

func (r *Repository) renderOnce() {
	seen := *r
	r.looseSecrets = sync.OnceValue(seen.findLooseSecrets)
	seen.looseSecrets = r.looseSecrets

	options := tree.Options{Path: r.Path, URL: r.URL.String(), Lookup: seen.lookUp, Fetch: r.Fetch, Helm: chart.Offline, PinnedBy: r.pinnedBy}
	if r.Git != nil && r.Pin == nil {
		options.Branch = r.Git.Branch()
	}
	if r.placeholders != nil {
		options.Keys = r.placeholders
	} else if r.canDecrypt() {
		options.Keys = r.allKeys()
	}
	*r.draft = *draft.New(r.Head(), options) // Steps hold the pointer.
	r.draft.ChooseRecipientsWith(r.recipientsByRule)
}

func (r *Repository) addKeys(more secrets.Keyring) {
	r.Keys = r.Keys.Merge(more)
	r.draft.UseKeys(r.allKeys())
}

// lookUp gives the values of a Secret or ConfigMap that the tree lacks.
func (r *Repository) lookUp(ref report.Ref) (map[string]string, bool) {
	if ref.Kind == flux.Secret {
		if loose := r.LooseSecret(ref); loose != nil {
			return nested.Data(loose.Unstructured), true
		}
	}
	object, _ := r.inCluster(ref) // What cannot be read counts as missing, which the rules then report.
	if object != nil && ref.Kind == flux.Secret && r.placeholders != nil {
		object = r.placeholders.For(object)
	}
	if seed := r.Seed(ref); object == nil && seed != nil {
		object = seed.Unstructured
	}
	return nested.Data(object), object != nil
}

// LooseSecrets lists those among the seeds, and then those in the sops files
// that the keys open, nearest to the cluster's folder first.
func (r *Repository) LooseSecrets() []*tree.Object { return r.looseSecrets() }

func (r *Repository) findLooseSecrets() (all []*tree.Object) {
	seeds := sets.Where(r.seeds, func(seed *tree.Object) bool { return utils.IsSecret(seed.Unstructured) })
	if !r.canDecrypt() && r.placeholders == nil {
		return seeds
	}
	for file, data := range tree.YAMLFiles(r.branch, ".") {
		for _, object := range r.decrypt(data) {
			if utils.IsSecret(object) && !tree.IsOfAnotherCluster(file, r.Path, r.Clusters()) {
				all = append(all, &tree.Object{Unstructured: object, File: file})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *tree.Object) int { return r.nearness(b.File) - r.nearness(a.File) })
	return append(seeds, all...)
}

// decrypt gives nothing for a file that is not encrypted, or does not open or parse.
func (r *Repository) decrypt(file []byte) []*unstructured.Unstructured {
	if r.placeholders != nil {
		objects := r.placeholders.ObjectsIn(file)
		for i, object := range objects {
			objects[i] = r.placeholders.For(object)
		}
		return objects
	}
	keys := r.allKeys()
	if envelope, _ := secrets.Inspect(file, secrets.YAML); keys.Only(envelope.Recipients...).Empty() && keys.PGP().Private().Only(envelope.PGP...).Empty() {
		return nil
	}
	decrypted, _ := keys.DecryptUnverified(file, secrets.YAML)
	objects, _ := utils.ReadObjects(bytes.NewReader(decrypted))
	return objects
}

// nearness ranks the files of several clusters that hold a Secret of one name.
func (r *Repository) nearness(file string) int {
	switch {
	case tree.Within(r.Path, file):
		return 2
	case strings.Contains(file, path.Base(r.Path)):
		return 1
	}
	return 0
}
