package tree

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

type objectID struct {
	group string
	Ref
}

func (o *Object) id() objectID { return objectID{o.group(), o.Ref()} }

// add makes a Kustomization's objects part of the tree. The first of two
// definitions wins.
func (t *Tree) add(k *Kustomization) {
	for _, o := range k.Objects {
		if id := o.id(); t.byID[id] == nil {
			t.byID[id] = o
		}
	}
}

// Objects returns all that is applied to the cluster, in the order of
// Kustomizations. An object that two of them apply is there twice.
func (t *Tree) Objects() []*Object { return slices.Clip(t.objects) }

// Find returns an object, or nil. The core group is "". Of two definitions, it
// returns the one nearer to the root.
func (t *Tree) Find(group, kind, namespace, name string) *Object {
	return t.find(group, Ref{Kind: kind, Namespace: namespace, Name: name})
}

func (t *Tree) find(group string, ref Ref) *Object { return t.byID[objectID{group, ref}] }

// OfKind returns the Objects of one kind.
func (t *Tree) OfKind(group, kind string) []*Object {
	var found []*Object
	for _, o := range t.objects {
		if o.Is(group, kind) {
			found = append(found, o)
		}
	}
	return found
}

// Data returns the decoded data of a ConfigMap or Secret, from git or else from
// Options.Lookup. It returns false for one that is missing or sealed.
func (t *Tree) Data(ref Ref) (map[string]string, bool) {
	c, found := t.content(ref, t.find)
	if !found || c.sealed {
		return nil, false
	}
	return c.values, true
}

func (t *Tree) content(ref Ref, find func(group string, ref Ref) *Object) (content, bool) {
	o := find("", ref)
	if o != nil && o.Generator != nil {
		if namespace, name, ok := strings.Cut(o.text("metadata", "annotations", flux.OperatorGroup+"/copyFrom"), "/"); ok {
			ref.Namespace, ref.Name = namespace, name
			o = find("", ref)
		}
	}
	if o == nil || o.Sealed {
		if values, found := t.lookup(ref); found {
			return content{values: values}, true
		}
	}
	if o = cmp.Or(o, t.AdoptedCopy(ref)); o == nil {
		return content{}, false
	}
	return contentOf(o), true
}

// ReadFile gives a file of the repository, or nil if there is none that can be read.
func (t *Tree) ReadFile(name string) []byte {
	if !t.repo.files[name] && !IsForeign(name) {
		return nil
	}
	data, _ := t.repo.read(name) // A file that Flux reads has a Problem of its own.
	return data
}

// Files lists, sorted, the repository's files that are wanted.
func (t *Tree) Files(wanted func(name string) bool) []string {
	var names []string
	for name := range t.repo.files {
		if wanted(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// KeySecret names the Secret from which the controller takes the keys for a
// Kustomization: its own secretRef, or else the controller's --sops-age-secret.
func (t *Tree) KeySecret(k *Kustomization) (Ref, bool) {
	switch {
	case !k.decrypts():
		return Ref{}, false
	case k.Spec.Decryption.SecretRef != nil:
		return Ref{Kind: "Secret", Namespace: k.Namespace, Name: k.Spec.Decryption.SecretRef.Name}, true
	}
	return t.controller.ageSecret, t.controller.ageSecret.Name != ""
}

// KeySecrets lists, sorted, every Secret that must hold the age key. That
// includes the root's, even when git does not define the root.
func (t *Tree) KeySecrets() []Ref {
	var refs []Ref
	for _, k := range t.Kustomizations {
		if ref, needed := t.KeySecret(k); needed {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, func(a, b Ref) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(refs)
}

func (k *Kustomization) decrypts() bool {
	return k.Spec.Decryption != nil && k.Spec.Decryption.Provider == "sops"
}

// Ciphertext lists each encrypted file of the tree, and each that only pilotlight reads, once, sorted by name.
func (t *Tree) Ciphertext() []EncryptedFile {
	files := slices.Clone(t.ownFiles)
	for _, k := range t.Kustomizations {
		for _, file := range k.Encrypted {
			files = mergeEncrypted(files, file)
		}
	}
	slices.SortFunc(files, func(a, b EncryptedFile) int { return cmp.Compare(a.File, b.File) })
	return files
}
