package deliver

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// reach is all that a change touches.
type reach struct {
	objects []*touch
	// inputs are the keys that change, of Secrets and of the ConfigMaps that take a variable from them.
	inputs map[report.Ref][]string
	// appliers are the Kustomizations that have something to apply or prune.
	appliers []report.Ref
	// opaque are the users of an input whose objects git does not show: HelmReleases,
	// and Kustomizations of other sources.
	opaque []report.Ref
	// whole have to be ready with all that they run.
	whole []report.Ref
}

// touch is an object that a change reaches.
type touch struct {
	*tree.Object
	// edited says that the commit changes it, and derived that a changed variable goes into it.
	edited, derived bool
	// skipped says that Flux will not apply it.
	skipped bool
}

// trace follows a change through variables and Helm values. It goes by the
// variables that each object uses, and not only by what differs, so it finds
// the same objects when git has the change already.
func trace(request Request, appliers map[report.Ref]*unstructured.Unstructured) reach {
	t := &tracer{reach: reach{inputs: map[report.Ref][]string{}}, touches: map[*tree.Object]*touch{}}
	before, after := request.Before, request.After
	for _, object := range after.Objects() {
		if old := before.Counterpart(object.Unstructured); after.Counterpart(object.Unstructured) == object && !object.Sealed && (old == nil || !reflect.DeepEqual(old.Object, object.Object)) {
			t.touch(object).edited = true
			if object.Is("", flux.Secret) {
				t.change(object.Ref(), changedKeys(old, object))
			}
		}
	}
	for _, old := range before.Objects() {
		if after.Counterpart(old.Unstructured) == nil && slices.ContainsFunc(after.Kustomizations, func(k *tree.Kustomization) bool { return k.Ref == old.Owner.Ref }) {
			t.appliers = sets.Add(t.appliers, old.Owner.Ref)
		}
	}
	for _, ref := range request.Secrets {
		if secret := after.Find("", flux.Secret, ref.Namespace, ref.Name); secret != nil && !secret.Sealed {
			t.touch(secret)
			if t.change(ref, request.Keys); len(request.Keys) == 0 {
				t.change(ref, changedKeys(nil, secret))
			}
		}
	}
	for t.grown {
		t.grown = false
		for _, k := range after.Kustomizations {
			t.substitute(after, k)
		}
	}
	t.findOpaque(after, appliers)
	return t.reach
}

type tracer struct {
	reach
	touches map[*tree.Object]*touch
	// grown says that the Kustomizations have to be looked at again.
	grown bool
}

func (t *tracer) touch(object *tree.Object) *touch {
	if t.touches[object] != nil {
		return t.touches[object]
	}
	t.touches[object], t.grown = &touch{Object: object}, true
	t.objects, t.appliers = append(t.objects, t.touches[object]), sets.Add(t.appliers, object.Owner.Ref)
	switch kind := object.GroupVersionKind(); {
	case !ready.Judges(kind.Group, kind.Kind):
	case kind.Kind == flux.Kustomization, kind.Kind == flux.Instance: // Only what changes below them counts.
		t.appliers = sets.Add(t.appliers, object.Ref())
	default:
		t.whole = sets.Add(t.whole, object.Ref())
	}
	return t.touches[object]
}

func (t *tracer) change(input report.Ref, keys []string) {
	for _, key := range keys {
		if !slices.Contains(t.inputs[input], key) {
			t.inputs[input], t.grown = append(t.inputs[input], key), true
		}
	}
}

// substitute touches the objects of k that use a changed variable.
func (t *tracer) substitute(after *tree.Tree, k *tree.Kustomization) {
	if k.Spec.PostBuild == nil || k.Remote {
		return
	}
	changed := map[string]string{}
	for _, from := range k.Spec.PostBuild.SubstituteFrom {
		ref := report.Ref{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name}
		for _, key := range t.inputs[ref] {
			data, _ := after.Data(ref)
			changed[key] = data[key]
		}
	}
	if definition := t.touches[k.Definition]; definition != nil && definition.derived { // Its parent hands a variable down.
		maps.Copy(changed, k.Spec.PostBuild.Substitute)
	}
	for _, object := range k.Objects {
		for _, variable := range object.Variables {
			value, found := changed[variable]
			if !found {
				continue
			}
			t.touch(object).derived = true
			if object.Is("", flux.Secret) || object.Is("", flux.ConfigMap) {
				t.change(object.Ref(), keysWith(object, strings.ReplaceAll(value, "\n", "")))
			}
		}
	}
}

// keysWith returns the keys that a variable's value has gone into, or all of
// them if it went in altered.
func keysWith(object *tree.Object, value string) []string {
	data := nested.Data(object.Unstructured)
	all := sets.Keys(data)
	if keys := sets.Where(all, func(key string) bool { return strings.Contains(data[key], value) }); len(keys) > 0 {
		return keys
	}
	return all
}

func (t *tracer) findOpaque(after *tree.Tree, appliers map[report.Ref]*unstructured.Unstructured) {
	for _, ref := range slices.SortedFunc(maps.Keys(appliers), compareRefs) {
		rendered := slices.ContainsFunc(after.Kustomizations, func(k *tree.Kustomization) bool { return k.Ref == ref && !k.Incomplete && !k.Remote })
		if !rendered && len(inputsUsedBy(appliers[ref], t.inputs)) > 0 {
			t.opaque = append(t.opaque, ref)
			// Which of a Kustomization's apps use the variable cannot be told from here.
			if ref.Kind == flux.HelmRelease {
				t.whole = sets.Add(t.whole, ref)
			}
		}
	}
}

// inputsUsedBy returns those of inputs from which a Flux object takes variables or values.
func inputsUsedBy(user *unstructured.Unstructured, inputs map[report.Ref][]string) (used []report.Ref) {
	for _, from := range slices.Concat(nested.Maps(user, "spec", "valuesFrom"), nested.Maps(user, "spec", "postBuild", "substituteFrom")) {
		ref := report.Ref{Kind: nested.Text(from, "kind"), Namespace: user.GetNamespace(), Name: nested.Text(from, "name")}
		if keys := inputs[ref]; len(keys) > 0 && (user.GetKind() != flux.HelmRelease || slices.Contains(keys, cmp.Or(nested.Text(from, "valuesKey"), "values.yaml"))) {
			used = append(used, ref)
		}
	}
	return used
}

// changedKeys compares two versions of a Secret, of which old may be nil.
func changedKeys(old, secret *tree.Object) []string {
	before, after := map[string]string{}, nested.Data(secret.Unstructured)
	if old != nil {
		before = nested.Data(old.Unstructured)
	}
	return sets.Where(sets.Union(sets.Keys(before), sets.Keys(after)), func(key string) bool { return !sameAt(before, after, key) })
}

// differs reports whether the cluster's Secret, which may be nil, lacks git's value for one of keys.
func differs(inGit *tree.Object, live *unstructured.Unstructured, keys []string) bool {
	wanted, present := nested.Data(inGit.Unstructured), nested.Data(live)
	return slices.ContainsFunc(keys, func(key string) bool { return !sameAt(wanted, present, key) })
}

func sameAt(a, b map[string]string, key string) bool {
	inA, aHas := a[key]
	inB, bHas := b[key]
	return inA == inB && aHas == bHas
}

func compareRefs(a, b report.Ref) int { return strings.Compare(a.String(), b.String()) }
