// Package classic reads what `flux bootstrap` committed, and rewrites it for
// the Flux Operator. Spec describes the same Flux as a FluxInstance; Remove
// takes the old files out.
package classic

import (
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/internal/tree"
)

// Objects lists the controllers, their CRDs and RBAC, and the sync objects,
// with the repository's patches applied.
func Objects(t *tree.Tree) []*tree.Object {
	files := files(t)
	return slices.DeleteFunc(slices.Clone(t.Objects()), func(object *tree.Object) bool {
		return !slices.Contains(files, object.File)
	})
}

// Companions lists what else the gotk folder holds, such as a CA for the
// controllers. The controllers may need it to start.
func Companions(t *tree.Tree) []*tree.Object {
	files := files(t)
	return slices.DeleteFunc(slices.Clone(t.Root.Objects), func(object *tree.Object) bool {
		return slices.Contains(files, object.File) || !draft.Within(t.Classic.Dir, object.File)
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
