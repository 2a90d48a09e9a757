package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// makers knows what creates Secrets and ConfigMaps once it runs.
type makers struct {
	*cluster
	// made holds the objects that are known by name. One with no namespace is
	// made in many.
	made map[id][]*step
	// unnamed holds, by kind and namespace, those whose name cannot be read.
	unnamed map[id][]*step
	// neighbours are, by namespace, the objects that may make others. Those
	// under "" are cluster-wide.
	neighbours map[string][]*object
	releases   map[string][]*release
	copiers    []*step
	byName     map[id][]*object
}

func findMakers(c *cluster) *makers {
	m := &makers{
		cluster: c, made: map[id][]*step{}, unnamed: map[id][]*step{}, neighbours: map[string][]*object{},
		releases: map[string][]*release{}, byName: map[id][]*object{},
	}
	for _, o := range c.objects {
		for _, product := range products(o) {
			m.made[product] = append(m.made[product], o.created)
			m.noteOriginal(product, o)
			if vague(product.name) {
				unnamed := id{kind: product.kind, namespace: product.namespace}
				m.unnamed[unnamed] = append(m.unnamed[unnamed], o.created)
			}
		}
		if o.is(secret) || o.is(configMap) {
			m.noteOriginal(o.id, o)
		}
		for _, home := range reachOf(c, o) {
			m.neighbours[home] = append(m.neighbours[home], o)
		}
	}
	for _, r := range c.releases {
		m.releases[r.target] = append(m.releases[r.target], r)
		if r.facts.copiesSecrets {
			m.copiers = append(m.copiers, r.start)
		}
	}
	return m
}

// reachOf lists the namespaces in which o may lead to a Secret or a ConfigMap.
// A program with rights in every namespace is taken to use them in its own.
func reachOf(c *cluster, o *object) []string {
	grants := func(role *object) bool {
		return role != nil && (mayCreate(role, "secrets") || mayCreate(role, "configmaps"))
	}
	switch {
	case makesObjects(o) && strings.HasPrefix(o.id.Kind, "Cluster") && o.id.Kind != "Cluster":
		return []string{""}
	case makesObjects(o), o.id.namespace != "" && grants(o):
		return []string{o.id.namespace}
	case o.id.Group == rbacGroup && (grants(o) || grants(c.find(id{kind: clusterRole, name: o.body().Text("roleRef", "name")}))):
		return sets.Without(append(textsAt(o.body().Maps("subjects"), "namespace"), o.id.namespace), []string{""})
	}
	return nil
}

// noteOriginal records what a copier may take into other namespaces.
func (m *makers) noteOriginal(original id, o *object) {
	original.namespace = ""
	m.byName[original] = append(m.byName[original], o)
}

// products are the Secrets, ConfigMaps and claims that o's controller creates for it.
func products(o *object) []id {
	spec, own := o.spec(), o.id.name
	secrets := func(namespace string, names ...string) (ids []id) {
		for _, name := range names {
			ids = append(ids, id{secret, namespace, name})
		}
		return ids
	}
	switch home := o.id.namespace; o.id.Kind {
	case "Certificate":
		return secrets(home, spec.Text("secretName"))
	case "ExternalSecret":
		made := secrets(home, cmp.Or(spec.Text("target", "name"), own))
		made[0].Kind = cmp.Or(spec.Text("target", "manifest", "kind"), secret.Kind)
		return made
	case "ClusterExternalSecret":
		return secrets("", cmp.Or(spec.Text("externalSecretSpec", "target", "name"), spec.Text("externalSecretName"), own))
	case "SealedSecret", "OnePasswordItem", "VaultSecret":
		return secrets(home, own)
	case "VaultStaticSecret", "VaultDynamicSecret":
		return secrets(home, spec.Text("destination", "name"))
	case "SopsSecret":
		return secrets(home, textsAt(spec.Maps("secretTemplates"), "name")...)
	case "SecretProviderClass":
		return secrets(home, textsAt(spec.Maps("secretObjects"), "secretName")...)
	case "ObjectBucketClaim":
		return append(secrets(home, own), id{configMap, home, own})
	case "Bundle":
		return append(secrets("", own), id{configMap, "", own})
	case "Cluster":
		if strings.HasPrefix(o.id.Group, "postgresql.") {
			return secrets(home, own+"-app", own+"-superuser", own+"-ca", own+"-server", own+"-replication")
		}
	case "PostgresCluster":
		names := []string{own + "-pguser-" + own}
		for _, user := range textsAt(spec.Maps("users"), "name") {
			names = append(names, own+"-pguser-"+user)
		}
		return secrets(home, names...)
	case "StatefulSet":
		var claims []id
		for _, template := range spec.Maps("volumeClaimTemplates") {
			claims = append(claims, id{claim, home, firstClaimOf(o, template)})
		}
		return claims
	case "SetupKey":
		return secrets(home, "setup-key-"+own)
	case "Ingress", "Gateway":
		annotations := o.body().Map("metadata", "annotations")
		if annotations["cert-manager.io/cluster-issuer"] == nil && annotations["cert-manager.io/issuer"] == nil && annotations["kubernetes.io/tls-acme"] == nil {
			return nil
		}
		names := textsAt(spec.Maps("tls"), "secretName")
		for _, listener := range spec.Maps("listeners") {
			names = append(names, textsAt(listener.Maps("tls", "certificateRefs"), "name")...)
		}
		return secrets(home, names...)
	}
	return nil
}

func textsAt(items []nested.Fields, key string) []string {
	var texts []string
	for _, item := range items {
		texts = append(texts, item.Text(key))
	}
	return texts
}

// makesObjects says that o is a custom object of which it is not known what
// its operator creates.
func makesObjects(o *object) bool {
	inert := []string{"cert-manager.io", "bitnami.com", "traefik.io", "metallb.io", "apiextensions.k8s.io", k3sChart.Group}
	inertKinds := []string{"ExternalSecret", "SecretStore", "ClusterSecretStore", "HTTPRoute", "ServiceMonitor", "PodMonitor", "PrometheusRule"}
	return o.created != nil && !builtInKinds()[o.id.kind] && !isFlux(o.id.Group) &&
		!slices.Contains(inert, o.id.Group) && !slices.Contains(inertKinds, o.id.Kind)
}

// mayCreate says that o gives a program in the cluster the right to create
// such resources. Flux's own rights do not count.
func mayCreate(o *object, resource string) bool {
	if o.id.Group != rbacGroup || o.body().Text("metadata", "labels", "app.kubernetes.io/part-of") == "flux" {
		return false
	}
	if o.id.Kind == "ClusterRoleBinding" && o.body().Text("roleRef", "name") == "cluster-admin" {
		return slices.Contains(textsAt(o.body().Maps("subjects"), "kind"), "ServiceAccount")
	}
	has := func(items []string, item string) bool {
		return slices.Contains(items, item) || slices.Contains(items, "*")
	}
	return slices.ContainsFunc(o.body().Maps("rules"), func(rule nested.Fields) bool {
		return has(rule.Texts("resources"), resource) && has(rule.Texts("verbs"), "create")
	})
}

// of returns the steps that create what u names, and those that may.
func (m *makers) of(u use) (from, perhaps []*step) {
	target := u.target
	anywhere := id{kind: target.kind, name: target.name}
	from = slices.Concat(m.creators(target), m.made[target], m.made[anywhere])
	perhaps = m.suspects(target, len(from) > 0)
	if len(from) > 0 {
		return from, perhaps
	}
	perhaps = append(perhaps, m.unnamed[id{kind: target.kind, namespace: target.namespace}]...)
	for _, original := range m.byName[anywhere] {
		if reflected(original) {
			from = append(from, original.created)
		}
	}
	if len(m.byName[anywhere]) > 0 {
		perhaps = append(perhaps, m.copiers...)
	}
	releases := m.releases[target.namespace]
	if target.namespace == "" {
		releases = m.cluster.releases
	}
	for _, r := range releases {
		if r.object != u.by && r.mayCreate(target) {
			perhaps = append(perhaps, r.start)
		}
	}
	for _, o := range slices.Concat(m.neighbours[target.namespace], m.neighbours[""]) {
		near := o.mentions(target.name) || o.id.namespace != "" && strings.Contains(target.name, o.id.name)
		// An operator's ClusterRole may well serve pods, but hardly Flux.
		byRights := (target.kind == secret || target.kind == configMap) && (u.pod || o.id.namespace != "")
		if makesObjects(o) && near || !makesObjects(o) && byRights {
			perhaps = append(perhaps, o.created)
		}
	}
	return from, perhaps
}

// reflected says that o asks for its Secret to be copied to other namespaces.
func reflected(o *object) bool {
	copied := false
	walk("", map[string]any(o.body()), func(key string, _ any) {
		copied = copied || key == "reflector.v1.k8s.emberstack.com/reflection-auto-enabled" || key == "kubed.appscode.com/sync" ||
			strings.HasPrefix(key, "replicator.v1.mittwald.de/replicate-to")
	})
	return copied
}

// mayCreate says that the target could be one of the release's objects, or one that its pods make.
func (r *release) mayCreate(target id) bool {
	switch {
	case target.Group != "":
		return r.local && !r.rendered || !r.known && (r.values.mention(target.name) || r.values.mention(target.Kind) || r.clue().names(target))
	case r.rendered && !r.makesData:
		return false
	case r.spellsOutPods() && r.known:
		return r.appMayCreate(target)
	case r.isNamedIn(target.name), related(wordsOf(r.chart), wordsOf(target.name)):
		return true
	}
	return !r.rendered && (r.local || r.values.partial && !r.known || r.values.name(target))
}
