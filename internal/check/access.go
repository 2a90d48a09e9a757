package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/lockdown"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// checkAccess finds what Flux's tenant lockdown, or an account without rights, stops.
func checkAccess(c *cluster) {
	rules := map[string]lockdown.Rules{}
	rulesFor := func(kind string) lockdown.Rules {
		if _, ok := rules[kind]; !ok {
			rules[kind] = lockdown.Of(c.tree, fluxKinds[kind].controller)
		}
		return rules[kind]
	}
	bindings := slices.Concat(c.byKind[kind{Group: rbacGroup, Kind: "RoleBinding"}], c.byKind[clusterRoleBinding])
	for _, o := range c.objects {
		if !isFlux(o.id.Group) || o.by == nil || fluxKinds[o.id.Kind].controller == "" {
			continue
		}
		if rulesFor(o.id.Kind).NoCrossNamespaceRefs {
			reportForeignReferences(c, o)
		}
		if account, acts := rulesFor(o.id.Kind).AccountOf(o.Object); acts && !lockdown.IsFluxAccount(c.tree, account) {
			needRights(c, o, account, bindings)
		}
	}
	if rulesFor(kustomization.Kind).NoRemoteBases {
		reportRemoteBases(c)
	}
}

func reportForeignReferences(c *cluster, o *object) {
	for _, field := range lockdown.ForeignReferences(o.Object) {
		home := o.body().Text(append(field, "namespace")...)
		if vague(home) || o.id.vague() || o.id.namespace == "" {
			continue
		}
		c.report(draft{
			rule: RuleAccessDenied, severity: failure, at: o.Object, line: o.LineOf(field...), stops: o.start,
			topic:   o.id.namespace + " " + home,
			message: fmt.Sprintf("%s refers to namespace %s in %s, and Flux's tenant lockdown blocks references to other namespaces", o, home, strings.Join(field, ".")),
			fix:     "commit a copy of what it refers to in its own namespace, and refer to that",
		})
	}
}

// needRights makes a Kustomization or a release wait for any role of its account.
func needRights(c *cluster, o *object, account report.Ref, bindings []*object) {
	target := id{serviceAccount, account.Namespace, account.Name}
	if target.vague() || target.namespace == "" {
		return
	}
	n := &need{present: func() bool { return account.Name != "default" && c.exists(target)() }, fault: &fault{
		rule: RuleAccessDenied, at: o, target: target,
		claim:   fmt.Sprintf("%s runs as %s, and needs a role binding for it", o, account),
		fix:     "bind a role to that account, or name another in spec.serviceAccountName",
		loopFix: "commit the binding in a Kustomization that is applied first: a parent, or a dependency",
	}}
	for _, binding := range bindings {
		if lockdown.Binds(binding.Unstructured, account) {
			n.from = append(n.from, binding.created)
		}
	}
	if len(n.from) == 0 {
		n.perhaps = slices.Concat(c.suspects(target, false), fluxCharts(c, target), namespaceMakers(c, target.namespace))
	}
	o.start.need(n)
}

// reportRemoteBases spares single files, which Flux fetches in spite of the lockdown.
func reportRemoteBases(c *cluster) {
	for _, k := range c.tree.Kustomizations {
		for _, problem := range k.Problems {
			if (problem.Kind == tree.RemoteBase || problem.Kind == tree.FetchedBase) && !isYAML(addressOf(problem)) {
				c.report(draft{
					rule: RuleAccessDenied, severity: warning, at: k.Definition, file: cmp.Or(problem.File, k.Definition.File), line: problem.Line,
					message: fmt.Sprintf("%s builds from %s, and Flux's tenant lockdown blocks bases in other repositories", k, addressOf(problem)),
					fix:     "commit a copy, or give it a GitRepository and a Kustomization of its own",
				})
			}
		}
	}
}
