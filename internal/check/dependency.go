package check

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// checkDependencies adds the order that dependsOn asks for.
func checkDependencies(c *cluster) {
	for _, o := range c.objects {
		if !o.is(kustomization) && !o.is(helmRelease) && !o.is(resourceSet) {
			continue
		}
		for _, ref := range o.spec().Maps("dependsOn") {
			addDependency(c, o, ref)
		}
	}
}

func addDependency(c *cluster, o *object, ref nested.Fields) {
	target := id{o.id.kind, cmp.Or(ref.Text("namespace"), o.id.namespace), ref.Text("name")}
	// An expression may ask for less than readiness.
	needsReady := ref.Text("readyExpr") == ""
	if o.is(resourceSet) {
		k := schema.FromAPIVersionAndKind(ref.Text("apiVersion"), ref.Text("kind")).GroupKind()
		target = c.idOf(k, ref.Text("namespace"), ref.Text("name"))
		needsReady = needsReady && ref.Get("ready") == true
	}
	if target.vague() || c.given[target] || o.id.namespace == "" {
		return
	}
	f := &fault{
		rule: RuleMissingDependency, loopRule: RuleDependencyCycle, field: "dependsOn", claim: fmt.Sprintf("%s depends on %s", o, target),
		fix:     "correct dependsOn, or commit what it names; an entry with no namespace is looked for in the object's own namespace",
		loopFix: "remove one dependsOn from the loop; or, if a parent waits for its own child, take `wait: true` off the parent",
	}
	n := needObject(c, o, target, f)
	if n == nil {
		return
	}
	dependency := c.find(target)
	switch {
	case !needsReady:
		n.from = c.creators(target)
	case dependency != nil && dependency.suspended() && isFlux(target.Group) && !o.dormant() && !n.present():
		c.report(draft{
			rule: RuleMissingDependency, severity: failure, stops: o.start, at: o.Object, line: lineOf(o.Object, target.name, "dependsOn"), topic: target.String(),
			message: f.claim + ", which is suspended in git, and so never turns Ready on a new cluster",
			fix:     "remove spec.suspend there, or the dependency here",
		})
	}
	o.start.need(n)
}
