// Package gotk reads what `flux bootstrap` committed, and rewrites it for
// the Flux Operator. Spec describes the same Flux as a FluxInstance; Remove
// takes the old files out.
package gotk

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Objects lists the controllers, their CRDs and RBAC, and the sync objects,
// with the repository's patches applied.
func Objects(t *tree.Tree) []*tree.Object {
	files := files(t)
	return slices.DeleteFunc(slices.Clone(t.Objects()), func(object *tree.Object) bool {
		return !slices.Contains(files, object.File) || !isFluxs(t, object.Unstructured)
	})
}

// isFluxs tells what bootstrap wrote into its files from what someone added.
func isFluxs(t *tree.Tree, object *unstructured.Unstructured) bool {
	for _, sync := range []*tree.Object{t.Classic.GitRepository, t.Classic.Kustomization} {
		if sync != nil && sync.GetKind() == object.GetKind() && sync.GetName() == object.GetName() {
			return true
		}
	}
	return object.GetLabels()["app.kubernetes.io/part-of"] == "flux"
}

// Companions lists what else the gotk folder holds, such as a CA for the
// controllers. The controllers may need it to start.
func Companions(t *tree.Tree) []*tree.Object {
	own := Objects(t)
	return slices.DeleteFunc(slices.Clone(t.Root.Objects), func(object *tree.Object) bool {
		return slices.Contains(own, object) || !tree.Within(t.Classic.Dir, object.File)
	})
}

func files(t *tree.Tree) []string {
	var names []string
	for _, object := range append(controllers(t), t.Classic.GitRepository, t.Classic.Kustomization) {
		if object != nil && !slices.Contains(names, object.File) {
			names = append(names, object.File)
		}
	}
	return names
}

func controllers(t *tree.Tree) []*tree.Object {
	var found []*tree.Object
	for _, name := range t.Classic.Components {
		if deployment := t.Find("apps", "Deployment", t.Root.Namespace, name); deployment != nil {
			found = append(found, deployment)
		}
	}
	return found
}
