package check

var netBirdWebhook = certificateUnless(switches{"webhook.enableCertManager": false})

// gatewayGroups are those of the Gateway API's experimental channel.
const gatewayGroups = gatewayGroup + " gateway.networking.x-k8s.io"

// charts is keyed by the chart's name.
var charts = map[string]chartFacts{
	"netbird-operator":    {groups: "netbird.io", uses: netBirdWebhook, secretValue: "netbirdAPI.keyFromSecret.name", secretDefault: "netbird-mgmt-api-key"},
	"kubernetes-operator": {groups: "netbird.io", uses: netBirdWebhook, secretValue: "netbirdAPI.keyFromSecret.name"},

	"cert-manager": {groups: "cert-manager.io acme.cert-manager.io", crdsWhen: []string{"crds.enabled", "installCRDs"}, crdsOptIn: true, uses: []chartUse{
		serviceMonitor("prometheus.servicemonitor.enabled").unlessOff("prometheus.enabled"),
		podMonitor("prometheus.podmonitor.enabled").unlessOff("prometheus.enabled"),
	}},
	"cilium": {groups: "cilium.io", registers: true, namespaces: "cilium-secrets cilium-spire", uses: []chartUse{
		serviceMonitor("prometheus.enabled", "prometheus.serviceMonitor.enabled"),
		serviceMonitor("operator.prometheus.enabled", "operator.prometheus.serviceMonitor.enabled"),
	}},
	"cloudnative-pg":   {groups: "postgresql.cnpg.io", crdsWhen: []string{"crds.create"}, uses: []chartUse{podMonitor("monitoring.podMonitorEnabled")}},
	"connect":          {groups: "onepassword.com", uses: []chartUse{serviceMonitor("connect.api.serviceMonitor.enabled")}},
	"coredns":          {uses: []chartUse{serviceMonitor("prometheus.monitor.enabled").unlessOff("deployment.enabled")}},
	"external-dns":     {groups: "externaldns.k8s.io", crdFolder: true, uses: []chartUse{serviceMonitor("serviceMonitor.enabled")}},
	"external-secrets": {groups: "external-secrets.io .external-secrets.io", crdsWhen: []string{"installCRDs"}, sparesMonitors: true, uses: []chartUse{certificateWhen("webhook.certManager.enabled", switches{"webhook.create": false}, switches{"webhook.certManager.cert.create": false})}},
	"flux-operator":    {uses: []chartUse{serviceMonitor("serviceMonitor.create")}},
	"ingress-nginx": {uses: []chartUse{
		serviceMonitor("controller.metrics.enabled", "controller.metrics.serviceMonitor.enabled"),
		alertRules("controller.metrics.enabled", "controller.metrics.prometheusRule.enabled"),
		certificateWhen("controller.admissionWebhooks.certManager.enabled", switches{"controller.admissionWebhooks.enabled": false}),
	}},
	"kube-prometheus-stack": {groups: monitoringGroup, crdsWhen: []string{"crds.enabled"}, crdFolder: true},
	"kube-state-metrics":    {uses: []chartUse{serviceMonitor("prometheus.monitor.enabled")}},
	"kured":                 {uses: []chartUse{serviceMonitor("metrics.create")}},
	"longhorn":              {groups: "longhorn.io", uses: []chartUse{serviceMonitor("metrics.serviceMonitor.enabled")}},
	"metallb": {groups: "metallb.io frrk8s.metallb.io", crdsWhen: []string{"crds.enabled"}, uses: []chartUse{
		serviceMonitor("prometheus.serviceMonitor.enabled"),
		podMonitor("prometheus.podMonitor.enabled"),
		alertRules("prometheus.prometheusRule.enabled"),
	}},
	"metrics-server": {uses: []chartUse{serviceMonitor("metrics.enabled", "serviceMonitor.enabled")}},
	"podinfo": {uses: []chartUse{
		serviceMonitor("serviceMonitor.enabled"),
		certificateWhen("certificate.create"),
	}},
	"prometheus-node-exporter": {uses: []chartUse{
		serviceMonitor("prometheus.monitor.enabled"),
		podMonitor("prometheus.podMonitor.enabled"),
	}},
	"prometheus-smartctl-exporter": {uses: []chartUse{
		serviceMonitor("serviceMonitor.enabled"),
		alertRules("prometheusRules.enabled"),
	}},
	"promtail":       {uses: []chartUse{serviceMonitor("serviceMonitor.enabled")}},
	"sealed-secrets": {groups: "bitnami.com", uses: []chartUse{serviceMonitor("metrics.serviceMonitor.enabled")}},
	"spegel":         {uses: []chartUse{serviceMonitor("serviceMonitor.enabled")}},
	"traefik": {groups: "traefik.io hub.traefik.io", crdFolder: true, formerGroups: map[string]string{gatewayGroup: "40.2.0", "traefik.containo.us": "28.0.0"}, uses: []chartUse{
		serviceMonitor("metrics.prometheus.serviceMonitor.enabled"),
		alertRules("metrics.prometheus.prometheusRule.enabled"),
	}},

	"actions-runner-controller": {groups: "actions.summerwind.dev", uses: certificateUnless(switches{"certManagerEnabled": false})},
	"opentelemetry-operator": {groups: "opentelemetry.io", uses: certificateUnless(
		switches{"admissionWebhooks.certManager.enabled": false}, switches{"admissionWebhooks.create": false})},
	"plugin-barman-cloud": {groups: "barmancloud.cnpg.io", uses: certificateUnless(switches{
		"certificate.createIssuer": false, "certificate.createClientCertificate": false, "certificate.createServerCertificate": false})},
	"trust-manager": {groups: "trust.cert-manager.io trust-manager.io", uses: certificateUnless(switches{"app.webhook.tls.helmCert.enabled": true})},

	"1password-connect":               {groups: "onepassword.com"},
	"argo-cd":                         {groups: "argoproj.io"},
	"argo-workflows":                  {groups: "argoproj.io"},
	"csi-driver-nfs":                  {groups: "snapshot.storage.k8s.io"},
	"dragonfly-operator":              {groups: "dragonflydb.io"},
	"eck-operator":                    {groups: ".k8s.elastic.co"},
	"gateway-crds-helm":               {groups: "gateway.envoyproxy.io " + gatewayGroups},
	"gateway-helm":                    {groups: "gateway.envoyproxy.io " + gatewayGroups},
	"gha-runner-scale-set-controller": {groups: "actions.github.com"},
	"grafana-operator":                {groups: "grafana.integreatly.org"},
	"intel-device-plugins-operator":   {groups: "deviceplugin.intel.com fpga.intel.com"},
	"k8up":                            {groups: "k8up.io"},
	"keda":                            {groups: "keda.sh .keda.sh"},
	"kyverno":                         {groups: "kyverno.io .kyverno.io wgpolicyk8s.io"},
	"mariadb-operator-crds":           {groups: "k8s.mariadb.com"},
	"multus":                          {groups: "k8s.cni.cncf.io"},
	"node-feature-discovery":          {groups: "nfd.k8s-sigs.io"},
	"openebs":                         {groups: "openebs.io .openebs.io snapshot.storage.k8s.io"},
	"postgres-operator":               {groups: "acid.zalan.do zalando.org"},
	"pgo":                             {groups: "postgres-operator.crunchydata.com"},
	"prometheus-operator-crds":        {groups: monitoringGroup},
	"rook-ceph":                       {groups: "ceph.rook.io objectbucket.io csi.ceph.io"},
	"secrets-store-csi-driver":        {groups: "secrets-store.csi.x-k8s.io"},
	"silence-operator":                {groups: "monitoring.giantswarm.io observability.giantswarm.io"},
	"snapshot-controller":             {groups: "snapshot.storage.k8s.io groupsnapshot.storage.k8s.io"},
	"sops-secrets-operator":           {groups: "isindir.github.com"},
	"strimzi-kafka-operator":          {groups: ".strimzi.io"},
	"system-upgrade-controller":       {groups: "upgrade.cattle.io", registers: true},
	"tailscale-operator":              {groups: "tailscale.com"},
	"tigera-operator":                 {groups: "operator.tigera.io projectcalico.org crd.projectcalico.org", registers: true, namespaces: "calico-system calico-apiserver"},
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

	appTemplate:                       {},
	"k8s-gateway":                     {},
	"mariadb":                         {},
	"postgresql":                      {},
	"prometheus":                      {},
	"grafana":                         {},
	"rook-ceph-cluster":               {},
	"descheduler":                     {},
	"flux-instance":                   {},
	"nfs-subdir-external-provisioner": {},
	"reloader":                        {},
}
