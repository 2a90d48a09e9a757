package commitguard

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// change is an object that a Kustomization applies differently with the commit.
// before is nil for a new object, and after for one that goes.
type change struct{ before, after *tree.Object }

func changesBetween(before, after *tree.Tree) []change {
	type id struct {
		owner, object tree.Ref
		kind          schema.GroupKind
	}
	idOf := func(o *tree.Object) id { return id{o.Owner.Ref, o.Ref(), o.GroupVersionKind().GroupKind()} }
	left := map[id]*tree.Object{}
	for _, old := range appliedBy(before) {
		left[idOf(old)] = old
	}
	var changes []change
	kept := map[id]bool{}
	for _, now := range appliedBy(after) {
		kept[idOf(now)] = true
		if old := left[idOf(now)]; old == nil || !reflect.DeepEqual(old.Object, now.Object) {
			changes = append(changes, change{old, now})
		}
	}
	for key, old := range left {
		if !kept[key] {
			changes = append(changes, change{before: old})
		}
	}
	return changes
}

// appliedBy includes what a tree applies to other clusters, through a kubeconfig.
func appliedBy(t *tree.Tree) (objects []*tree.Object) {
	for _, k := range t.Kustomizations {
		objects = append(objects, k.Objects...)
	}
	return objects
}

// checkOwnObjects leaves the objects that go to the draft's Verify.
func (j *judge) checkOwnObjects() error {
	var unasked []string
	for _, c := range j.changes {
		if c.after != nil && !j.isAskedFor(c) && !j.isConsequence(c.after) {
			unasked = append(unasked, draft.Describe(c.after))
		}
	}
	return refuse("the commit would also change what was not asked for", unasked,
		"if several overlays share that file, give each a file of its own; to change them all, edit it by hand, with the sops program if it is encrypted")
}

func (j *judge) isAskedFor(c change) bool {
	if j.intent.Covers(c.after.File) {
		return true
	}
	if c.before == nil || c.after.Owner.Remote {
		return false
	}
	before, after := c.before.Object, c.after.Object
	for _, field := range j.intent.FieldsOf(c.after) {
		before, after = without(before, field), without(after, field)
	}
	return reflect.DeepEqual(before, after)
}

// without gives a copy that lacks a field, or the list that the field is in,
// and the mappings that are empty then.
func without(object map[string]any, field []string) map[string]any {
	object = maps.Clone(object)
	inner, _ := object[field[0]].(map[string]any)
	delete(object, field[0])
	if len(field) > 1 {
		if inner = without(inner, field[1:]); len(inner) > 0 {
			object[field[0]] = inner
		}
	}
	return object
}

// isConsequence reports whether an object changes because what it is made from
// does. That is an object too, and is judged for itself.
func (j *judge) isConsequence(object *tree.Object) bool {
	switch {
	case object.Generator != nil:
		return true
	case j.isCopyOfEdited(object):
		return false
	case object.Substituted && fluxOf(j.before) != fluxOf(j.after): // Its version decides on variables that are not set.
		return true
	}
	return j.hasNewInputs(object.Owner)
}

// isCopyOfEdited reports whether an overlay makes the object from the same
// document as one that is edited.
func (j *judge) isCopyOfEdited(object *tree.Object) bool {
	return slices.ContainsFunc(j.intent.Fields, func(field draft.Field) bool {
		edited := field.Object
		now := j.after.Find(edited.GroupVersionKind().Group, edited.GetKind(), edited.GetNamespace(), edited.GetName())
		return now != nil && now.File == object.File && now.Line == object.Line && (now.Ref() != object.Ref() || object.Owner.Remote)
	})
}

func (j *judge) hasNewInputs(k *tree.Kustomization) bool {
	old := kustomizationIn(j.before, k.Ref)
	if old == nil || !reflect.DeepEqual(inputsOf(j.before, old), inputsOf(j.after, k)) {
		return true
	}
	// A generator's input gives its product, and all that names it, another hash.
	return slices.ContainsFunc(k.Encrypted, func(file tree.EncryptedFile) bool {
		return j.intent.Covers(file.File) && hasFile(j.edits, file.File) && !hasFile(j.reencrypted, file.File) &&
			!slices.ContainsFunc(k.Objects, func(o *tree.Object) bool { return o.File == file.File })
	})
}

func kustomizationIn(t *tree.Tree, ref tree.Ref) *tree.Kustomization {
	if i := slices.IndexFunc(t.Kustomizations, func(k *tree.Kustomization) bool { return k.Ref == ref }); i >= 0 {
		return t.Kustomizations[i]
	}
	return nil
}

// inputsOf lists all but its files that a Kustomization's objects depend on.
func inputsOf(t *tree.Tree, k *tree.Kustomization) []any {
	spec := k.Spec
	inputs := []any{
		k.Path, k.External, spec.TargetNamespace, spec.NamePrefix, spec.NameSuffix, spec.Patches, spec.Images,
		spec.Components, spec.CommonMetadata, spec.BuildMetadata, spec.Decryption, spec.PostBuild,
	}
	if k.Source != nil {
		inputs = append(inputs, k.Source.Object["spec"])
	}
	if spec.PostBuild != nil {
		for _, from := range spec.PostBuild.SubstituteFrom {
			variables, _ := t.Data(tree.Ref{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name})
			inputs = append(inputs, variables)
		}
	}
	return inputs
}

// fluxOf tells one Flux from another. It is empty if the tree defines none.
func fluxOf(t *tree.Tree) string {
	switch {
	case t.Instance != nil:
		return "operator " + nested.Text(t.Instance.Unstructured, "spec", "distribution", "version")
	case t.Classic != nil:
		return "classic " + t.Classic.Version
	}
	return ""
}

// checkOtherClusters refuses any change to a cluster that the command is not about.
func (j *judge) checkOtherClusters() error {
	var errs []error
	for _, other := range j.OtherClusters {
		before := j.Draft.RenderOther(git.Overlay(j.Draft.Head(), j.reencrypted), other)
		after := j.Draft.RenderOther(j.Draft.FS(), other)
		var changed []string
		for _, c := range changesBetween(before, after) {
			changed = append(changed, draft.Describe(cmp.Or(c.after, c.before)))
		}
		errs = append(errs, j.checkKeysStillFit(after), refuse("the cluster at "+other+" would apply changes that are for this cluster alone", changed,
			"give each cluster a folder of its own, outside the other's; to change both, edit what they share by hand, with the sops program if it is encrypted"))
	}
	return errors.Join(errs...)
}
