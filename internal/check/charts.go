package check

import (
	"maps"
	"slices"
	"strings"
)

// chartFacts is what a chart is known to do. A chart that is listed creates no
// CRD or namespace beyond these facts, and none of Flux's objects.
type chartFacts struct {
	// groups are the API groups whose CRDs it brings. One that starts with a
	// dot stands for all that end so.
	groups string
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

// chartUse is a kind that a chart renders when a value is true.
type chartUse struct {
	when                      string
	byDefault                 bool
	product, apiVersion, kind string
}

var netBirdWebhook = []chartUse{{"webhook.enableCertManager", true, "cert-manager", "cert-manager.io/v1", "Certificate"}}

// charts is keyed by the chart's name.
var charts = map[string]chartFacts{
	"netbird-operator":    {groups: "netbird.io", uses: netBirdWebhook, secretValue: "netbirdAPI.keyFromSecret.name", secretDefault: "netbird-mgmt-api-key"},
	"kubernetes-operator": {groups: "netbird.io", uses: netBirdWebhook, secretValue: "netbirdAPI.keyFromSecret.name"},
	"cert-manager":        {groups: "cert-manager.io acme.cert-manager.io", crdsWhen: []string{"crds.enabled", "installCRDs"}},

	"1password-connect":               {groups: "onepassword.com"},
	"actions-runner-controller":       {groups: "actions.summerwind.dev"},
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
	"gateway-crds-helm":               {groups: "gateway.envoyproxy.io gateway.networking.k8s.io"},
	"gateway-helm":                    {groups: "gateway.envoyproxy.io gateway.networking.k8s.io"},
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
	"opentelemetry-operator":          {groups: "opentelemetry.io"},
	"plugin-barman-cloud":             {groups: "barmancloud.cnpg.io"},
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
	"traefik":                         {groups: "traefik.io hub.traefik.io traefik.containo.us gateway.networking.k8s.io"},
	"traefik-crds":                    {groups: "traefik.io hub.traefik.io gateway.networking.k8s.io"},
	"trust-manager":                   {groups: "trust.cert-manager.io trust-manager.io"},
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
