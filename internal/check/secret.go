package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// use is an object's reference to a Secret or a ConfigMap.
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
}

const substitutes = "substitutes from"

func checkSecrets(c *cluster) {
	makers := c.findMakers()
	var uses []use
	for _, o := range c.objects {
		switch _, workload := podTemplates[o.id.kind]; {
		case workload:
			uses = append(uses, c.podUses(o)...)
		case isFlux(o.id.Group):
			uses = append(uses, c.fluxUses(o)...)
		case slices.Contains([]string{"Issuer", "ClusterIssuer", "SecretStore", "ClusterSecretStore"}, o.id.Kind):
			uses = append(uses, c.credentialUses(o)...)
		}
	}
	for _, r := range c.releases {
		uses = append(uses, c.chartUses(r)...)
	}

	type pair struct {
		by     *object
		target id
	}
	seen := map[pair]bool{}
	for _, u := range uses {
		target := u.target
		if seen[pair{u.by, target}] || target.name == "" || target.namespace == "" || target.vague() || c.given[target] || builtInData(target) {
			continue
		}
		seen[pair{u.by, target}] = true
		from, perhaps := makers.of(u)
		u.step.need(&need{from: from, perhaps: perhaps, doubt: u.doubt, present: c.exists(target), fault: &fault{
			rule: RuleMissingSecret, at: u.by, field: fieldNaming(u.by, target.name), target: target,
			claim: fmt.Sprintf("%s %s %s", u.by, u.verb, target), fix: commitFix(target.ref()),
			loopFix: "create it in a Kustomization that is applied first: a parent, or a dependency",
		}})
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
		return "commit it encrypted, with `pilotlight secrets set`"
	}
	return "commit it, or correct the reference"
}

// builtInData is what Kubernetes or k3s creates.
func builtInData(target id) bool {
	return target.name == "kube-root-ca.crt" || target.namespace == "kube-system" &&
		slices.Contains([]string{"coredns", "extension-apiserver-authentication", "local-path-config", "k3s-serving"}, target.name)
}

// fluxUses are what a controller reads before it does anything for o.
func (c *cluster) fluxUses(o *object) []use {
	var uses []use
	add := func(kindName string, ref nested.Fields, verb string) {
		if ref.Get("optional") != true {
			uses = append(uses, use{by: o, step: o.start, target: id{kind{Kind: kindName}, o.id.namespace, ref.Text("name")}, verb: verb})
		}
	}
	spec := o.spec()
	if o.is(kustomization) {
		for _, ref := range spec.Maps("postBuild", "substituteFrom") {
			add(ref.Text("kind"), ref, substitutes)
		}
	}
	for _, ref := range spec.Maps("valuesFrom") {
		add(ref.Text("kind"), ref, "takes values from")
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
	return slices.DeleteFunc(uses, c.seed)
}

// seed says whether `up` creates the Secret from git before Flux starts. It does
// so for a source or a substitution, if Flux would never apply the Secret, or
// could not get far enough to.
func (c *cluster) seed(u use) bool {
	if u.by == c.root.object && u.verb == substitutes && c.find(u.target) != nil {
		return true // The root's ConfigMaps too.
	}
	if u.target.kind != secret || u.target.name == "" || c.given[u.target] || !isSource(u.by.id.kind) && u.verb != substitutes {
		return false
	}
	seeded := c.find(u.target) != nil
	if seeded {
		seeded = u.by == c.root.object || c.given[u.by.id] || c.holdsOperator(u.by)
	} else if c.opts.InSops != nil {
		seeded = c.opts.InSops(u.target.ref())
	}
	if seeded {
		c.given[id{kind: namespace, name: u.target.namespace}] = true
	}
	return seeded
}

// holdsOperator says that o is the source of the operator's or the instance's chart.
func (c *cluster) holdsOperator(o *object) bool {
	return slices.ContainsFunc(c.releases, func(r *release) bool {
		return (r.chart == "flux-operator" || r.chart == "flux-instance") && r.flux != nil && r.flux.Source == o.Object
	})
}

// podUses are what the kubelet wants before it starts a workload's pods.
func (c *cluster) podUses(o *object) []use {
	spec, pod := o.spec(), o.body().Map(podTemplates[o.id.kind]...)
	if o.suspended() || fmt.Sprint(spec.Get("replicas")) == "0" {
		return nil
	}
	s, doubt := o.ready, ""
	switch {
	case o.id.Kind == "CronJob":
		s, doubt = c.aside(o), "its jobs fail when they are due"
	case o.id.Kind == "DaemonSet" && (pod.Get("nodeSelector") != nil || pod.Get("affinity") != nil):
		doubt = "unless no node is chosen for it"
	}
	var uses []use
	add := func(k kind, ref nested.Fields) {
		if ref.Get("optional") != true {
			target := id{k, o.id.namespace, cmp.Or(ref.Text("secretName"), ref.Text("name"))}
			uses = append(uses, use{by: o, step: s, target: target, verb: "reads", doubt: doubt, pod: true})
		}
	}
	mounted := map[string]bool{}
	for _, container := range slices.Concat(pod.Maps("initContainers"), pod.Maps("containers")) {
		for _, env := range container.Maps("env") {
			add(secret, env.Map("valueFrom", "secretKeyRef"))
			add(configMap, env.Map("valueFrom", "configMapKeyRef"))
		}
		for _, env := range container.Maps("envFrom") {
			add(secret, env.Map("secretRef"))
			add(configMap, env.Map("configMapRef"))
		}
		for _, mount := range container.Maps("volumeMounts") {
			mounted[mount.Text("name")] = true
		}
	}
	for _, volume := range pod.Maps("volumes") {
		start := len(uses)
		for _, source := range append(volume.Maps("projected", "sources"), volume) {
			add(secret, source.Map("secret"))
			add(configMap, source.Map("configMap"))
		}
		for i := start; i < len(uses) && !mounted[volume.Text("name")]; i++ {
			uses[i].doubt = "no container mounts it, so the kubelet skips it"
		}
	}
	for _, ref := range pod.Maps("imagePullSecrets") {
		target := id{secret, o.id.namespace, ref.Text("name")}
		uses = append(uses, use{by: o, step: c.aside(o), target: target, verb: "pulls with", doubt: "a public image does without", pod: true})
	}
	return uses
}

// credentialUses are what an issuer or a secret store logs in with. These are
// the Secrets that are most often made by hand.
func (c *cluster) credentialUses(o *object) []use {
	home := o.id.namespace
	if o.id.Kind == "ClusterIssuer" {
		if i := slices.IndexFunc(c.releases, func(r *release) bool { return r.chart == "cert-manager" }); i >= 0 {
			custom, _ := c.releases[i].values.get("clusterResourceNamespace").(string)
			home = cmp.Or(custom, c.releases[i].target)
		}
	}
	var uses []use
	walk("", o.body().Get("spec"), func(key string, value any) {
		ref, _ := value.(map[string]any)
		// cert-manager creates the key of an ACME account.
		if ref := nested.Fields(ref); ref.Text("name") != "" && ref.Text("key") != "" && ref.Text("type") != configMap.Kind && key != "privateKeySecretRef" {
			target := id{secret, cmp.Or(ref.Text("namespace"), home), ref.Text("name")}
			uses = append(uses, use{by: o, step: c.aside(o), target: target, verb: "logs in with", doubt: "it is applied all the same, but cannot work"})
		}
	})
	return uses
}

// chartUses are the Secrets that a release's values name.
func (c *cluster) chartUses(r *release) []use {
	if r.remote() {
		return nil
	}
	var uses []use
	if r.facts.secretValue != "" {
		name, set := r.values.get(r.facts.secretValue).(string)
		u := use{by: r.object, step: r.ready, target: id{secret, r.target, cmp.Or(name, r.facts.secretDefault)}, verb: "runs pods that read"}
		if r.spec().Get("install", "disableWait") == true {
			u.step = c.aside(r.object)
		}
		if !set && r.values.partial {
			u.doubt = "unless values that cannot be read name another"
		}
		uses = append(uses, u)
	}
	// Values from a Secret are not to be quoted.
	walk("", r.spec().Get("values"), func(key string, value any) {
		name, _ := value.(string)
		if ref, _ := value.(map[string]any); (key == "secretKeyRef" || key == "secretRef") && ref["optional"] != true {
			name = nested.Fields(ref).Text("name")
		} else if key != "existingSecret" && key != "existingSecretName" {
			return
		}
		if name != "" && !strings.Contains(name, "{{") && !r.Encrypted {
			uses = append(uses, use{
				by: r.object, step: c.aside(r.object), target: id{secret, r.target, name},
				verb: "has values that name", doubt: "unless the chart creates it, or does not use it",
			})
		}
	})
	return uses
}
