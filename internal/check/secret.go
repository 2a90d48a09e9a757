package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// use is an object's reference to a Secret or a ConfigMap, or a pod's to its account or a claim.
type use struct {
	by     *object
	step   *step
	target id
	// verb joins the two in a sentence.
	verb string
	// doubt, if set, says why by may do without.
	doubt string
	// pod marks a use by a pod, which any neighbour may serve at run time.
	pod bool
	// entry, if set, is the key that it cannot do without.
	entry string
}

const (
	substitutes = "substitutes from"
	takesValues = "takes values from"
)

func allUses(c *cluster) (uses []use) {
	for _, o := range c.objects {
		switch _, workload := podTemplates[o.id.kind]; {
		case workload:
			uses = append(uses, podUses(c, o)...)
		case isFlux(o.id.Group):
			uses = append(uses, fluxUses(o)...)
		case makesObjects(o), slices.Contains([]string{"Issuer", "ClusterIssuer", "SecretStore", "ClusterSecretStore"}, o.id.Kind):
			uses = append(uses, credentialUses(c, o)...)
		}
		uses = append(uses, serviceUses(c, o)...)
	}
	for _, r := range c.releases {
		uses = append(uses, chartUses(c, r)...)
	}
	return uses
}

func checkSecrets(c *cluster) {
	makers := findMakers(c)
	uses := slices.DeleteFunc(allUses(c), func(u use) bool { return isSeeded(c, u) })

	type pair struct {
		by     *object
		target id
	}
	seen := map[pair]bool{}
	for _, u := range uses {
		target := u.target
		checkEntry(c, u)
		if seen[pair{u.by, target}] || target.name == "" || target.namespace == "" && !strings.HasPrefix(target.Kind, "Cluster") || target.vague() || c.given[target] || builtInData(target) {
			continue
		}
		seen[pair{u.by, target}] = true
		from, perhaps := makers.of(u)
		if len(from) == 0 && isMadeByOwnChart(c, u) {
			continue
		}
		n := &need{from: from, perhaps: perhaps, doubt: u.doubt, present: c.exists(target), fault: &fault{
			rule: RuleMissingSecret, at: u.by, field: fieldNaming(u.by, target.name), target: target,
			claim: fmt.Sprintf("%s %s %s", u.by, u.verb, target), fix: commitFix(target.ref()),
			loopFix: "create it in a Kustomization that is applied first: a parent, or a dependency",
		}}
		if target.kind != secret && target.kind != configMap {
			n.rule = RuleMissingObject
		} else if len(from) == 0 && c.backupSaves(target) {
			n.doubt = backupRestores // It stays a warning, since a mistyped name looks the same.
		} else if len(from) == 0 && c.nameless {
			n.doubt, n.mild = "it may be among the objects whose names are encrypted", note
		}
		u.step.need(n)
	}
}

// fieldNaming finds the field of o's spec that holds the name, if one does.
func fieldNaming(o *object, name string) string {
	for _, field := range []string{"postBuild", "valuesFrom", "values", "secretRef", "template", "jobTemplate", "provider", "acme"} {
		if _, found := pathTo(o.spec()[field], name); found {
			return field
		}
	}
	return ""
}

func commitFix(target report.Ref) string {
	if target.Kind == secret.Kind {
		return "commit it encrypted, with `pilotlight secrets set " + target.Namespace + "/" + target.Name + " KEY`; if a running cluster has it, `pilotlight adopt` does that"
	}
	return "commit it, or correct the reference"
}

// builtInData is what Kubernetes, k3s or the installation of Flux may create.
func builtInData(target id) bool {
	if target.kind == serviceAccount {
		return target.name == "default" || target.namespace == "kube-system" || target.namespace == "flux-system"
	}
	return target.name == "kube-root-ca.crt" || target.namespace == "kube-system" &&
		slices.Contains([]string{"coredns", "extension-apiserver-authentication", "local-path-config", "k3s-serving"}, target.name)
}

// fluxUses are what a controller reads before it does anything for o.
func fluxUses(o *object) []use {
	var uses []use
	add := func(kindName string, ref nested.Fields, verb string) {
		if ref.Get("optional") != true {
			u := use{by: o, step: o.start, target: id{kind{Kind: kindName}, o.id.namespace, ref.Text("name")}, verb: verb}
			if verb == takesValues {
				u.entry = cmp.Or(ref.Text("valuesKey"), "values.yaml")
			}
			uses = append(uses, u)
		}
	}
	spec := o.spec()
	if o.is(kustomization) {
		for _, ref := range spec.Maps("postBuild", "substituteFrom") {
			add(ref.Text("kind"), ref, substitutes)
		}
	}
	for _, ref := range spec.Maps("valuesFrom") {
		add(ref.Text("kind"), ref, takesValues)
	}
	add(secret.Kind, spec.Map("kubeConfig", "secretRef"), "reaches its cluster with")
	add(configMap.Kind, spec.Map("kubeConfig", "configMapRef"), "reaches its cluster with")
	for _, field := range []string{"secretRef", "certSecretRef", "proxySecretRef"} {
		add(secret.Kind, spec.Map(field), "reads")
	}
	add(secret.Kind, spec.Map("verify", "secretRef"), "verifies with")

	for i := range uses {
		switch {
		case o.id.Kind == "Provider":
			uses[i].doubt = "only its notifications fail"
		case o.id.Kind == "HelmRepository" && spec.Text("type") == "oci":
			uses[i].doubt = "only the charts that are pulled from it fail"
		}
	}
	return uses
}

// isSeeded says whether `up` creates the Secret from git before Flux starts. It does
// so for a source or a substitution, if Flux would never apply the Secret, or
// could not get far enough to.
func isSeeded(c *cluster, u use) bool {
	if u.by == c.root.object && u.verb == substitutes && c.find(u.target) != nil {
		return true // The root's ConfigMaps too.
	}
	if u.target.kind != secret || u.target.name == "" || c.given[u.target] || !isSource(u.by.id.kind) && u.verb != substitutes {
		return false
	}
	seeded := c.find(u.target) != nil
	if seeded {
		seeded = u.by == c.root.object || c.given[u.by.id] || holdsOperator(c, u.by)
	} else if c.opts.InSops != nil {
		seeded = c.opts.InSops(u.target.ref())
	}
	if seeded {
		c.given[id{kind: namespace, name: u.target.namespace}] = true
	}
	return seeded
}

// holdsOperator says that o is the source of the operator's or the instance's chart.
func holdsOperator(c *cluster, o *object) bool {
	return slices.ContainsFunc(c.releases, func(r *release) bool {
		return (r.chart == "flux-operator" || r.chart == "flux-instance") && r.flux != nil && r.flux.Source == o.Object
	})
}

// checkEntry finds a key that the Secret or ConfigMap in git lacks. sops leaves keys readable.
func checkEntry(c *cluster, u use) {
	holders := c.byID[u.target]
	if u.entry == "" || vague(u.entry) || u.doubt != "" || len(holders) != 1 || holders[0].Generator != nil {
		return
	}
	body := holders[0].body()
	keys := slices.Concat(sets.Keys(body.Map("data")), sets.Keys(body.Map("stringData")), sets.Keys(body.Map("binaryData")))
	// An empty one, or one with a controller's annotation, is there to be filled.
	isFilled := len(keys) == 0 || slices.ContainsFunc(sets.Keys(body.Map("metadata", "annotations")), func(name string) bool {
		return !strings.Contains(name, "fluxcd.") && !strings.HasPrefix(name, "pilotlight.sh/")
	})
	if isFilled || slices.Contains(keys, u.entry) || slices.ContainsFunc(keys, vague) {
		return
	}
	c.report(draft{
		rule: RuleMissingSecret, severity: failure, at: u.by.Object, line: lineOf(u.by.Object, u.entry), stops: u.step, topic: u.target.String() + " " + u.entry,
		message: fmt.Sprintf("%s %s %s, which has no key %s in git", u.by, u.verb, u.target, u.entry),
		fix:     "add the key to " + holders[0].File + ", or correct the reference",
	})
}
