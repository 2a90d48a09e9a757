// Package precede says what goes into a cluster before Flux: the network
// plug-in, without which no pod of Flux starts, and whatever git marks with
// [Annotation]. It reads only the tree.
package precede

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Annotation with the value "true" makes an object or a HelmRelease precede Flux. On
// a Flux Kustomization it counts for all that the Kustomization applies. The
// value "false" exempts an object, even one of a network plug-in.
const Annotation = "pilotlight.sh/before-flux"

// Part is an object to apply before Flux, or a HelmRelease whose chart is to be installed.
type Part struct {
	*tree.Object
	// Plugin names the network plug-in that the part belongs to, such as "Cilium".
	Plugin string
	// Marked says that git asks for it with the Annotation. A part that is not
	// marked goes first only on nodes that have no network.
	Marked bool
}

// IsRelease reports whether the part is a HelmRelease.
func (p Part) IsRelease() bool { return p.Is(flux.HelmGroup, flux.HelmRelease) }

// Flux lists what precedes Flux. Plain objects come first, then the releases of
// the network plug-in, then the other releases. A release follows those in the
// list that it depends on.
func Flux(t *tree.Tree) []Part {
	plugins := pluginsOf(t)
	var parts []Part
	for _, object := range t.Objects() {
		marked, exempt := markOf(object)
		part := Part{Object: object, Plugin: plugins[object], Marked: marked}
		if (marked || part.Plugin != "" && !exempt) && canPrecede(t, part) {
			parts = append(parts, part)
		}
	}
	// Of several plug-ins, the one that is marked is the cluster's.
	if chosen := Plugins(sets.Where(parts, func(p Part) bool { return p.Marked })); len(chosen) > 0 {
		parts = sets.Where(parts, func(p Part) bool { return p.Marked || slices.Contains(chosen, p.Plugin) })
	}
	slices.SortStableFunc(parts, func(a, b Part) int { return rank(t, a) - rank(t, b) })
	return dependenciesFirst(parts)
}

// Plugins names the network plug-ins among parts. `up` installs only one.
func Plugins(parts []Part) (names []string) {
	for _, part := range parts {
		if part.Plugin != "" {
			names = sets.Add(names, part.Plugin)
		}
	}
	return names
}

// Namespaces lists those that parts go into. `up` creates them first, as git defines them.
func Namespaces(t *tree.Tree, parts []Part) (names []string) {
	for _, part := range parts {
		if part.IsRelease() {
			release := t.Release(part.Object)
			names = sets.Union(names, []string{release.TargetNamespace, release.StorageNamespace})
		} else if part.GetNamespace() != "" {
			names = sets.Add(names, part.GetNamespace())
		}
	}
	return names
}

// Unread lists the marked Kustomizations that may apply more than the tree
// shows, such as one with another source. What is not shown cannot precede Flux.
func Unread(t *tree.Tree) []*tree.Kustomization {
	return sets.Where(t.Kustomizations, func(k *tree.Kustomization) bool {
		marked, _ := markOf(k.Definition)
		return marked && k.Incomplete
	})
}

// markOf reads the object's annotation, or else that of the nearest Kustomization above it.
func markOf(object *tree.Object) (marked, exempt bool) {
	value := nested.Text(object.Unstructured, "metadata", "annotations", Annotation)
	for k := object.Owner; k != nil && value == ""; k = k.Parent {
		value = nested.Text(k.Definition.Unstructured, "metadata", "annotations", Annotation)
	}
	return strings.EqualFold(value, "true"), strings.EqualFold(value, "false")
}

// canPrecede leaves out Flux's own kinds and releases, what is meant for another
// cluster, a plug-in that Flux would not install, and an object's second definition.
func canPrecede(t *tree.Tree, part Part) bool {
	if t.Counterpart(part.Unstructured) != part.Object {
		return false
	}
	if !part.IsRelease() {
		return flux.ControllerOf[part.GroupVersionKind().Group] == ""
	}
	operator, _ := t.FindRelease(flux.Operator)
	isFlux := part.Object == operator.Object || t.Instance != nil && part.Object == t.Instance.Source
	return !isFlux && nested.Map(part.Unstructured, "spec", "kubeConfig") == nil && (part.Marked || !nested.Bool(part.Unstructured, "spec", "suspend"))
}

func rank(t *tree.Tree, part Part) int {
	switch {
	case !part.IsRelease():
		return 0
	case part.Plugin == "":
		return 1 + len(charts)
	}
	return 1 + indexOfChart(t.Release(part.Object).Chart)
}

func dependenciesFirst(parts []Part) (ordered []Part) {
	releases, placed := map[report.Ref]Part{}, map[*tree.Object]bool{}
	for _, part := range sets.Where(parts, Part.IsRelease) {
		releases[part.Ref()] = part
	}
	var place func(Part)
	place = func(part Part) {
		if part.Object == nil || placed[part.Object] {
			return
		}
		placed[part.Object] = true
		for _, on := range nested.Maps(part.Unstructured, "spec", "dependsOn") {
			place(releases[report.Ref{Kind: part.GetKind(), Namespace: cmp.Or(nested.Text(on, "namespace"), part.GetNamespace()), Name: nested.Text(on, "name")}])
		}
		ordered = append(ordered, part)
	}
	for _, part := range parts {
		place(part)
	}
	return ordered
}
