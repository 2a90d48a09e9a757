package check

import (
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes/scheme"
)

// builtInKinds are the kinds of Kubernetes itself, in any version.
var builtInKinds = sync.OnceValue(func() map[kind]bool {
	kinds := map[kind]bool{}
	for gvk := range scheme.Scheme.AllKnownTypes() {
		kinds[gvk.GroupKind()] = true
	}
	return kinds
})

// clusterWide lists, by group, the kinds that have no namespace.
var clusterWide = map[string][]string{
	"":                             strings.Fields("Namespace Node PersistentVolume ComponentStatus"),
	"admissionregistration.k8s.io": strings.Fields("MutatingWebhookConfiguration ValidatingWebhookConfiguration MutatingAdmissionPolicy MutatingAdmissionPolicyBinding ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"),
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          strings.Fields("CertificateSigningRequest ClusterTrustBundle"),
	"extensions":                   {"PodSecurityPolicy"},
	"flowcontrol.apiserver.k8s.io": strings.Fields("FlowSchema PriorityLevelConfiguration"),
	"internal.apiserver.k8s.io":    {"StorageVersion"},
	"networking.k8s.io":            strings.Fields("IngressClass IPAddress ServiceCIDR"),
	"node.k8s.io":                  {"RuntimeClass"},
	"policy":                       {"PodSecurityPolicy"},
	"rbac.authorization.k8s.io":    strings.Fields("ClusterRole ClusterRoleBinding"),
	"resource.k8s.io":              strings.Fields("DeviceClass DeviceTaintRule ResourceSlice ResourcePoolStatusRequest"),
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               strings.Fields("CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
	"storagemigration.k8s.io":      {"StorageVersionMigration"},

	"cert-manager.io":           {"ClusterIssuer"},
	"external-secrets.io":       strings.Fields("ClusterExternalSecret ClusterPushSecret ClusterSecretStore"),
	"gateway.networking.k8s.io": {"GatewayClass"},
	"kyverno.io":                strings.Fields("ClusterPolicy ClusterCleanupPolicy"),
	"snapshot.storage.k8s.io":   strings.Fields("VolumeSnapshotClass VolumeSnapshotContent"),
	"trust.cert-manager.io":     {"Bundle"},
}

// namespacedKinds lists, by group, common custom kinds that need a namespace.
var namespacedKinds = map[string][]string{
	"bitnami.com":               {"SealedSecret"},
	"cert-manager.io":           strings.Fields("Certificate Issuer"),
	"external-secrets.io":       strings.Fields("ExternalSecret PushSecret SecretStore"),
	"gateway.networking.k8s.io": strings.Fields("Gateway GRPCRoute HTTPRoute ReferenceGrant TCPRoute TLSRoute UDPRoute"),
	"helm.cattle.io":            strings.Fields("HelmChart HelmChartConfig"),
	"longhorn.io":               strings.Fields("BackupTarget RecurringJob Setting Volume"),
	"metallb.io":                strings.Fields("BGPAdvertisement BGPPeer IPAddressPool L2Advertisement"),
	"monitoring.coreos.com":     strings.Fields("AlertmanagerConfig PodMonitor Probe PrometheusRule ScrapeConfig ServiceMonitor"),
	"netbird.io":                strings.Fields("NetworkResource NetworkRouter SetupKey"),
	"postgresql.cnpg.io":        strings.Fields("Cluster Database Pooler ScheduledBackup"),
	"traefik.containo.us":       strings.Fields("IngressRoute IngressRouteTCP IngressRouteUDP Middleware"),
	"upgrade.cattle.io":         {"Plan"},
	"traefik.io":                strings.Fields("IngressRoute IngressRouteTCP IngressRouteUDP Middleware"),
}

// podTemplates says where each workload keeps the spec of its pods.
var podTemplates = map[kind][]string{
	{Kind: "Pod"}:                        {"spec"},
	{Group: "apps", Kind: "DaemonSet"}:   {"spec", "template", "spec"},
	{Group: "apps", Kind: "Deployment"}:  {"spec", "template", "spec"},
	{Group: "apps", Kind: "StatefulSet"}: {"spec", "template", "spec"},
	{Group: "batch", Kind: "CronJob"}:    {"spec", "jobTemplate", "spec", "template", "spec"},
	{Group: "batch", Kind: "Job"}:        {"spec", "template", "spec"},
}
