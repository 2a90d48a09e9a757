package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

func checkNamespaces(c *cluster) {
	byChart := map[string][]*step{}
	for _, r := range c.releases {
		if r.createsNamespace() {
			byChart[r.target] = append(byChart[r.target], r.start)
		}
		for name := range strings.FieldsSeq(r.facts.namespaces) {
			byChart[name] = append(byChart[name], r.start)
		}
	}
	require := func(s *step, o *object, name, claim, doubt string) {
		target := id{kind: namespace, name: name}
		if c.given[target] || target.vague() {
			return
		}
		from := slices.Concat(c.creators(target), byChart[name])
		perhaps := c.suspects(target, len(from) > 0)
		if len(from) == 0 {
			perhaps = slices.Concat(perhaps, namespaceMakers(c, name))
		}
		s.need(&need{from: from, perhaps: perhaps, doubt: doubt, present: c.exists(target), fault: &fault{
			rule: RuleMissingNamespace, at: o, target: target, claim: claim,
			fix:     "commit a Namespace in the same Kustomization, a parent or a dependency",
			loopFix: "commit a Namespace in the same Kustomization, a parent or a dependency; createNamespace comes too late for what Flux itself applies",
		}})
	}

	for _, a := range c.appliers {
		asked := map[string]bool{}
		for _, o := range a.objects {
			namespaced, known := c.scope(o.id.kind)
			name, doubt := o.id.namespace, ""
			switch {
			case name == "" && namespaced:
				reportHomeless(c, o)
			case name == "" || asked[name]:
			default:
				if asked[name] = known; !known {
					doubt = "unless its kind is cluster-wide"
				}
				require(a.applied, o, name, fmt.Sprintf("%s needs namespace %s", o, name), doubt)
			}
		}
	}
	for _, r := range c.releases {
		if !r.is(helmRelease) || r.remote() {
			continue
		}
		if r.target != r.id.namespace && !r.createsNamespace() && !r.rendered {
			doubt := ""
			if !r.known && len(c.byID[id{kind: namespace, name: r.target}]) == 0 {
				doubt = "unless the chart creates it, or puts nothing there"
			}
			require(r.start, r.object, r.target, fmt.Sprintf("%s installs into namespace %s", r, r.target), doubt)
		}
		if r.storage != r.id.namespace && (r.storage != r.target || !r.createsNamespace()) {
			require(r.start, r.object, r.storage, fmt.Sprintf("%s keeps its history in namespace %s", r, r.storage), "")
		}
	}
}

// namespaceMakers are the unknown charts and the custom objects, such as a
// tenant, that have to do with a namespace and so may create it.
func namespaceMakers(c *cluster, name string) []*step {
	var steps []*step
	for _, r := range c.releases {
		near := r.local || r.target == name || strings.Contains(name, r.chart) || r.values.mention(name)
		if near && !r.known && (!r.rendered || r.target != name) && !r.remote() && r.id.namespace != name {
			steps = append(steps, r.start)
		}
	}
	for _, o := range c.customObjects() {
		if o.id.namespace != name && (o.id.name == name || o.id.namespace == "" && o.mentions(name)) {
			steps = append(steps, o.created)
		}
	}
	return steps
}

func reportHomeless(c *cluster, o *object) {
	c.report(draft{
		rule: RuleMissingNamespace, severity: failure, at: o.Object, stops: o.created, topic: "none from " + o.by.String(),
		message: fmt.Sprintf("%s has no namespace, and %s gives it none; Flux does not fall back to \"default\"", o, o.by),
		fix:     "set metadata.namespace, or the Kustomization's targetNamespace",
	})
}

// readScopes tells, for each CRD in git, whether its kind is namespaced.
func readScopes(t *tree.Tree) map[kind]bool {
	scopes := map[kind]bool{}
	for _, k := range t.Kustomizations {
		for _, o := range k.Objects {
			if o.GetKind() == crd.Kind {
				spec := nested.Fields(o.Object).Map("spec")
				scopes[definedBy(spec)] = spec.Text("scope") != "Cluster"
			}
		}
	}
	return scopes
}

// scope says whether objects of the kind live in a namespace, if that is known.
func (c *cluster) scope(k kind) (namespaced, known bool) {
	if namespaced, known = c.scopes[k]; known {
		return namespaced, true
	}
	switch {
	case slices.Contains(clusterWide[k.Group], k.Kind):
		return false, true
	case builtInKinds()[k], isFlux(k.Group), slices.Contains(namespacedKinds[k.Group], k.Kind):
		return true, true
	}
	return false, false
}
