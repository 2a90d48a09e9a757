package bootstrap

import (
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// dependenciesFor names the Kustomizations that a new add-on should wait for. It
// leaves out those that will apply the add-on, since they may wait for it in turn.
func (u *up) dependenciesFor(addon string, wanted []*tree.Kustomization) []string {
	dir := u.addonPlace(addon).Dir
	var above []*tree.Kustomization
	for _, k := range u.draft.Tree().Kustomizations {
		if k.Parent == nil || !k.External && draft.Within(k.Path, dir) {
			for ; k != nil; k = k.Parent {
				above = append(above, k)
			}
		}
	}
	var names []string
	for _, k := range wanted {
		if !slices.ContainsFunc(above, func(a *tree.Kustomization) bool { return a.Ref == k.Ref }) {
			names = append(names, k.Namespace+"/"+k.Name)
		}
	}
	return union(names)
}
