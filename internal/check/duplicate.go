package check

import "fmt"

// checkDuplicates finds objects with two owners. The same object twice in one
// build fails that build, and is reported with it.
func checkDuplicates(c *cluster) {
	for _, o := range c.objects {
		var first *object
		for _, other := range c.byID[o.id] {
			switch {
			case other.by == nil || other.Release != nil || o.id.vague() || shared(other):
			case first == nil:
				first = other
			case first.by != other.by:
				c.report(draft{
					rule: RuleDuplicateObject, severity: warning, at: other.Object, topic: first.by.String() + other.by.String(),
					message: fmt.Sprintf("%s is applied by both %s and %s, which take it from each other and may prune it", o, first.by, other.by),
					fix:     "let only one of them apply it: move its folder out of the other's path, or give the other a kustomization.yaml that does not list it",
				})
			}
		}
	}
}

// shared says that the author has provided for a second owner.
func shared(o *object) bool {
	return o.marked("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent") ||
		o.is(namespace) && o.marked("kustomize.toolkit.fluxcd.io/prune", "disabled")
}
