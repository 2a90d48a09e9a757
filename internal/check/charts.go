package check

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// chartFacts is what a chart is known to do. A chart that is listed creates no
// CRD or namespace beyond these facts, and none of Flux's objects.
type chartFacts struct {
	// groups are the API groups whose CRDs it brings. One that starts with a
	// dot stands for all that end so.
	groups string
	// formerGroups are more of them, which it no longer brings from the version droppedIn.
	formerGroups, droppedIn string
	// crdsWhen, if set, lists the values of which one must be true for that.
	crdsWhen []string
	// namespaces are those that it creates besides its own.
	namespaces string
	// uses are the custom kinds that it renders.
	uses []chartUse
	// secretValue is the value that names a Secret which its pods read, and
	// secretDefault that value's default.
	secretValue, secretDefault string
	// copiesSecrets marks a chart that copies Secrets between namespaces.
	copiesSecrets bool
}

// chartUse is a kind that a chart renders by default.
type chartUse struct {
	product, apiVersion, kind string
	// unless lists the ways to leave it out, the usual one first.
	unless []switches
}

// switches are values, each set to the opposite of its default.
type switches map[string]bool

func (s switches) String() string {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		settings = append(settings, fmt.Sprintf("%s to %t", name, s[name]))
	}
	return strings.Join(settings, " and ")
}

// renderedWith says whether the values leave the kind in, and whether that is certain.
func (u chartUse) renderedWith(v *values) (rendered, sure bool) {
	sure = true
	for _, way := range u.unless {
		taken, possible := true, true
		for name, wanted := range way {
			on, known := v.flag(name, !wanted)
			taken, possible = taken && known && on == wanted, possible && (!known || on == wanted)
		}
		if taken {
			return false, true
		}
		sure = sure && !possible
	}
	return true, sure
}

func certificateUnless(ways ...switches) []chartUse {
	return []chartUse{{"cert-manager", "cert-manager.io/v1", "Certificate", ways}}
}

var netBirdWebhook = certificateUnless(switches{"webhook.enableCertManager": false})

// gatewayGroups are those of the Gateway API's experimental channel.
const gatewayGroups = gatewayGroup + " gateway.networking.x-k8s.io"

// charts is keyed by the chart's name.
var charts = map[string]chartFacts{
	"netbird-operator":    {groups: "netbird.io", uses: netBirdWebhook, secretValue: "netbirdAPI.keyFromSecret.name", secretDefault: "netbird-mgmt-api-key"},
	"kubernetes-operator": {groups: "netbird.io", uses: netBirdWebhook, secretValue: "netbirdAPI.keyFromSecret.name"},
	"cert-manager":        {groups: "cert-manager.io acme.cert-manager.io", crdsWhen: []string{"crds.enabled", "installCRDs"}},
	"traefik":             {groups: "traefik.io hub.traefik.io traefik.containo.us", formerGroups: gatewayGroup, droppedIn: "40.2.0"},

	"actions-runner-controller": {groups: "actions.summerwind.dev", uses: certificateUnless(switches{"certManagerEnabled": false})},
	"opentelemetry-operator": {groups: "opentelemetry.io", uses: certificateUnless(
		switches{"admissionWebhooks.certManager.enabled": false}, switches{"admissionWebhooks.create": false})},
	"plugin-barman-cloud": {groups: "barmancloud.cnpg.io", uses: certificateUnless(switches{
		"certificate.createIssuer": false, "certificate.createClientCertificate": false, "certificate.createServerCertificate": false})},
	"trust-manager": {groups: "trust.cert-manager.io trust-manager.io", uses: certificateUnless(switches{"app.webhook.tls.helmCert.enabled": true})},

	"1password-connect":               {groups: "onepassword.com"},
	"argo-cd":                         {groups: "argoproj.io"},
	"argo-workflows":                  {groups: "argoproj.io"},
	"cilium":                          {groups: "cilium.io", namespaces: "cilium-secrets cilium-spire"},
	"cloudnative-pg":                  {groups: "postgresql.cnpg.io"},
	"connect":                         {groups: "onepassword.com"},
	"csi-driver-nfs":                  {groups: "snapshot.storage.k8s.io"},
	"dragonfly-operator":              {groups: "dragonflydb.io"},
	"eck-operator":                    {groups: ".k8s.elastic.co"},
	"external-dns":                    {groups: "externaldns.k8s.io"},
	"external-secrets":                {groups: "external-secrets.io .external-secrets.io"},
	"gateway-crds-helm":               {groups: "gateway.envoyproxy.io " + gatewayGroups},
	"gateway-helm":                    {groups: "gateway.envoyproxy.io " + gatewayGroups},
	"gha-runner-scale-set-controller": {groups: "actions.github.com"},
	"grafana-operator":                {groups: "grafana.integreatly.org"},
	"intel-device-plugins-operator":   {groups: "deviceplugin.intel.com fpga.intel.com"},
	"k8up":                            {groups: "k8up.io"},
	"keda":                            {groups: "keda.sh .keda.sh"},
	"kube-prometheus-stack":           {groups: "monitoring.coreos.com"},
	"kyverno":                         {groups: "kyverno.io .kyverno.io wgpolicyk8s.io"},
	"longhorn":                        {groups: "longhorn.io"},
	"mariadb-operator-crds":           {groups: "k8s.mariadb.com"},
	"metallb":                         {groups: "metallb.io frrk8s.metallb.io"},
	"multus":                          {groups: "k8s.cni.cncf.io"},
	"node-feature-discovery":          {groups: "nfd.k8s-sigs.io"},
	"openebs":                         {groups: "openebs.io .openebs.io snapshot.storage.k8s.io"},
	"postgres-operator":               {groups: "acid.zalan.do zalando.org"},
	"prometheus-operator-crds":        {groups: "monitoring.coreos.com"},
	"rook-ceph":                       {groups: "ceph.rook.io objectbucket.io csi.ceph.io"},
	"sealed-secrets":                  {groups: "bitnami.com"},
	"secrets-store-csi-driver":        {groups: "secrets-store.csi.x-k8s.io"},
	"silence-operator":                {groups: "monitoring.giantswarm.io observability.giantswarm.io"},
	"snapshot-controller":             {groups: "snapshot.storage.k8s.io groupsnapshot.storage.k8s.io"},
	"sops-secrets-operator":           {groups: "isindir.github.com"},
	"strimzi-kafka-operator":          {groups: ".strimzi.io"},
	"system-upgrade-controller":       {groups: "upgrade.cattle.io"},
	"tailscale-operator":              {groups: "tailscale.com"},
	"tigera-operator":                 {groups: "operator.tigera.io projectcalico.org crd.projectcalico.org", namespaces: "calico-system calico-apiserver"},
	"traefik-crds":                    {groups: "traefik.io hub.traefik.io " + gatewayGroups},
	"vault-secrets-operator":          {groups: "secrets.hashicorp.com ricoberger.de"},
	"velero":                          {groups: "velero.io"},
	"victoria-metrics-k8s-stack":      {groups: "operator.victoriametrics.com"},
	"victoria-metrics-operator":       {groups: "operator.victoriametrics.com"},
	"volsync":                         {groups: "volsync.backube"},

	"kubernetes-replicator": {copiesSecrets: true},
	"config-syncer":         {copiesSecrets: true},
	"kubed":                 {copiesSecrets: true},
	"reflector":             {copiesSecrets: true},

	"coredns":                         {},
	"descheduler":                     {},
	"flux-instance":                   {},
	"flux-operator":                   {},
	"ingress-nginx":                   {},
	"kured":                           {},
	"metrics-server":                  {},
	"nfs-subdir-external-provisioner": {},
	"podinfo":                         {},
	"reloader":                        {},
	"spegel":                          {},
}

// at gives the facts of the chart that a version or a range selects.
func (f chartFacts) at(version string) chartFacts {
	if f.formerGroups != "" && !reaches(version, f.droppedIn) {
		f.groups += " " + f.formerGroups
	}
	return f
}

var versionInRange = regexp.MustCompile(`\d+(\.\d+){0,2}`)

// reaches says that a version or a range admits the release or a later one. Of
// a range, Helm takes the newest.
func reaches(version, release string) bool {
	admits, err := semver.NewConstraint(version)
	if err != nil {
		return false
	}
	first := semver.MustParse(release)
	candidates := []semver.Version{*first}
	for _, bound := range versionInRange.FindAllString(version, -1) {
		if named, err := semver.NewVersion(bound); err == nil {
			candidates = append(candidates, *named, named.IncPatch(), named.IncMinor(), named.IncMajor())
		}
	}
	return slices.ContainsFunc(candidates, func(v semver.Version) bool { return !v.LessThan(first) && admits.Check(&v) })
}

// has says whether the chart's CRDs cover the group.
func (f chartFacts) has(group string) bool {
	return slices.ContainsFunc(strings.Fields(f.groups), func(own string) bool {
		return own == group || own[0] == '.' && strings.HasSuffix(group, own)
	})
}

// chartHint names the charts that bring a group, as the end of a fix.
func chartHint(group string) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(charts)) {
		if facts := charts[name]; facts.has(group) && len(facts.crdsWhen) > 0 {
			names = append(names, name+" with "+facts.crdsWhen[0]+": true")
		} else if facts.has(group) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ", such as chart " + strings.Join(names, " or ")
}
