package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// podUses are what the kubelet wants before it starts a workload's pods.
func podUses(c *cluster, o *object) []use {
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
			target := id{k, o.id.namespace, cmp.Or(ref.Text("secretName"), ref.Text("claimName"), ref.Text("name"))}
			uses = append(uses, use{by: o, step: s, target: target, verb: "reads", doubt: doubt, pod: true, entry: ref.Text("key")})
		}
	}
	account := id{serviceAccount, o.id.namespace, cmp.Or(pod.Text("serviceAccountName"), pod.Text("serviceAccount"))}
	uses = append(uses, use{by: o, step: s, target: account, verb: "runs as", doubt: doubt, pod: true})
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
		// A StatefulSet's own template takes the place of a volume of its name.
		if !slices.ContainsFunc(spec.Maps("volumeClaimTemplates"), func(own nested.Fields) bool { return own.Text("metadata", "name") == volume.Text("name") }) {
			add(claim, volume.Map("persistentVolumeClaim"))
		}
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

// credentialUses are what an issuer, a secret store or another custom object logs
// in with. These are the Secrets that are most often made by hand.
func credentialUses(c *cluster, o *object) []use {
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
		if ref := nested.Fields(ref); ref.Text("name") != "" && ref.Text("key") != "" && ref.Text("type") != configMap.Kind &&
			key != "privateKeySecretRef" && !strings.Contains(strings.ToLower(key), "config") && ref.Get("optional") != true {
			target := id{secret, cmp.Or(ref.Text("namespace"), home), ref.Text("name")}
			uses = append(uses, use{by: o, step: c.aside(o), target: target, verb: "logs in with", doubt: "it is applied all the same, but cannot work"})
		}
	})
	return uses
}

// chartUses are the Secrets that a release's values name.
func chartUses(c *cluster, r *release) []use {
	if r.remote() {
		return nil
	}
	var uses []use
	if r.spellsOutPods() {
		uses = appUses(c, r)
	}
	if r.facts.secretValue != "" {
		name, set := r.values.get(r.facts.secretValue).(string)
		u := use{by: r.object, step: podsOf(c, r), target: id{secret, r.target, cmp.Or(name, r.facts.secretDefault)}, verb: "runs pods that read"}
		if !set && r.values.partial {
			u.doubt = "unless values that cannot be read name another"
		}
		uses = append(uses, u)
	}
	if r.rendered || r.spellsOutPods() {
		return uses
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

// serviceUses are the issuers, stores and certificates without which o is
// applied all the same, and does not do its job.
func serviceUses(c *cluster, o *object) (uses []use) {
	add := func(k kind, name string) {
		target := c.idOf(k, o.id.namespace, name)
		uses = append(uses, use{by: o, step: c.aside(o), target: target, verb: "uses", doubt: "it is applied all the same, but cannot work"})
	}
	switch spec := o.spec(); o.id.kind {
	case kind{Group: "cert-manager.io", Kind: "Certificate"}:
		if ref := spec.Map("issuerRef"); cmp.Or(ref.Text("group"), o.id.Group) == o.id.Group {
			add(kind{Group: o.id.Group, Kind: cmp.Or(ref.Text("kind"), "Issuer")}, ref.Text("name"))
		}
	case kind{Group: "external-secrets.io", Kind: "ExternalSecret"}:
		add(kind{Group: o.id.Group, Kind: cmp.Or(spec.Text("secretStoreRef", "kind"), "SecretStore")}, spec.Text("secretStoreRef", "name"))
	case kind{Group: "networking.k8s.io", Kind: "Ingress"}:
		for _, name := range textsAt(spec.Maps("tls"), "secretName") {
			add(secret, name)
		}
	}
	return uses
}
