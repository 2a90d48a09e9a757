package tree

import (
	"io/fs"
	"path"
	"slices"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

// AdoptedDir is the folder in which `adopt` saves a cluster's objects. Its
// kustomization.yaml lists nothing, so Flux passes over it.
func AdoptedDir(clusterPath string) string { return path.Join(clusterPath, "pilotlight-adopted") }

// Adoption is what AdoptedDir holds.
type Adoption struct {
	// Adopted are the objects that `up` creates before Flux. Flux does not apply
	// them, so they are not among a Tree's Objects and have no Owner.
	Adopted []*Object
	// AdoptedProblems are the files there that cannot be read as such objects.
	AdoptedProblems []Problem

	// ownFiles are the encrypted files that only pilotlight reads.
	ownFiles []EncryptedFile
}

func readAdopted(fsys fs.FS, clusterPath string, keys Decrypter) (found Adoption) {
	for file, data := range YAMLFiles(fsys, AdoptedDir(clusterPath)) {
		if name := path.Base(file); name == "kustomization.yaml" || name == secrets.ConfigFile {
			continue
		}
		documents, f := parseDocuments(file, data)
		if f != nil {
			found.AdoptedProblems = append(found.AdoptedProblems, f.Problem)
		}
		v := &vault{keys: keys, decrypts: true}
		for _, doc := range documents {
			o := &Object{File: file, Line: doc.line, origin: doc.origin}
			content, err := safely((*kyaml.RNode).MarshalJSON, doc.node)
			if err != nil || o.decode(content) != nil || !o.isAdoptable() {
				found.AdoptedProblems = append(found.AdoptedProblems, faultf(BuildFailed, "not a Namespace, nor a Secret or ConfigMap with a namespace").at(file, doc.line).Problem)
				continue
			}
			v.decrypt(o, content)
			found.Adopted = append(found.Adopted, o)
		}
		found.ownFiles = append(found.ownFiles, v.files...)
	}
	return found
}

func (o *Object) isAdoptable() bool {
	return o.GetName() != "" && (o.Is("", "Namespace") || o.GetNamespace() != "" && (o.Is("", "Secret") || o.Is("", "ConfigMap")))
}

// withoutSuperseded drops the adopted objects that git brings in another way. Flux
// cannot bring a key which it needs in order to decrypt, and a Namespace has to be
// there before the rest.
func withoutSuperseded(t *Tree) *Tree {
	keys := t.KeySecrets()
	t.Adopted = slices.DeleteFunc(slices.Clone(t.Adopted), func(o *Object) bool {
		return (t.find("", o.Ref()) != nil || isSealedSince(t, o)) && o.GetKind() != "Namespace" && !slices.Contains(keys, o.Ref())
	})
	return t
}

// isSealedSince reports whether a SealedSecret makes a Secret. Its controller
// refuses to write one that exists, unless that asks to be patched.
func isSealedSince(t *Tree, o *Object) bool {
	return o.GetKind() == "Secret" && t.Find("bitnami.com", "SealedSecret", o.GetNamespace(), o.GetName()) != nil &&
		o.GetAnnotations()["sealedsecrets.bitnami.com/patch"] == ""
}

// AdoptedCopy finds one of the Adopted, or gives nil.
func (a Adoption) AdoptedCopy(ref Ref) *Object {
	if i := slices.IndexFunc(a.Adopted, func(o *Object) bool { return o.Ref() == ref }); i >= 0 {
		return a.Adopted[i]
	}
	return nil
}
