package check

import (
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Users describes what in the tree cannot do without a Secret or, if keys are
// given, names one of them.
func Users(t *tree.Tree, secret report.Ref, keys []string) (users []string) {
	c := newCluster(t, Options{})
	for _, u := range allUses(c) {
		switch {
		case u.target.ref() != secret:
		case len(keys) == 0 || slices.Contains(keys, u.entry):
			users = sets.Add(users, fmt.Sprintf("%s %s it, in %s", u.by, u.verb, u.by.File))
		case u.verb == substitutes:
			for _, o := range t.Objects() {
				if named := sets.Common(o.Variables, keys); o.Owner.Ref == u.by.Ref() && len(named) > 0 {
					users = sets.Add(users, fmt.Sprintf("%s has the variable %s", o.File, named[0]))
				}
			}
		}
	}
	return users
}
