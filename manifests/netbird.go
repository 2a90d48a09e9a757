package manifests

import "cmp"

// Where the NetBird operator comes from, and where it looks for its API key.
const (
	DefaultNetBirdChart         = "oci://ghcr.io/netbirdio/helm-charts/netbird-operator"
	DefaultNetBirdVersion       = "0.8.0"
	DefaultNetBirdManagementURL = "https://api.netbird.io"
	NetBirdNamespace            = "netbird"
	NetBirdSecret               = "netbird-mgmt-api-key"
	NetBirdSecretKey            = "NB_API_KEY"
	// NetBirdSecretFile is that Secret's file, beside the HelmRelease.
	NetBirdSecretFile = "api-key.sops.yaml"
)

// Addon says where an add-on's files go and how Flux reads them. Empty fields
// take the defaults.
type Addon struct {
	// Dir is the add-on's own folder, such as clusters/home/addons/netbird.
	Dir string
	// Namespace is Flux's. SourceKind and Source name the cluster's source there.
	Namespace, SourceKind, Source string
	// KeySecret holds the age key.
	KeySecret string
	// ServiceAccount is what kustomize-controller acts as; a multitenant Flux needs one.
	ServiceAccount string
	// FluxVersion decides which API versions are written.
	FluxVersion string
}

func (a Addon) withDefaults() Addon {
	a.Namespace = cmp.Or(a.Namespace, DefaultNamespace)
	a.SourceKind = cmp.Or(a.SourceKind, "GitRepository")
	a.Source = cmp.Or(a.Source, a.Namespace)
	a.KeySecret = cmp.Or(a.KeySecret, DefaultKeySecret)
	return a
}

// NetBird is the add-on that runs the NetBird operator.
type NetBird struct {
	Addon
	Chart         Chart
	ManagementURL string
	ClusterName   string
}

// Render writes the add-on's files, but for app/api-key.sops.yaml, which the
// caller encrypts.
func (n NetBird) Render() ([]File, error) {
	n.Addon = n.withDefaults()
	n.Chart.URL = cmp.Or(n.Chart.URL, DefaultNetBirdChart)
	n.Chart.Version = cmp.Or(n.Chart.Version, DefaultNetBirdVersion)
	n.ManagementURL = cmp.Or(n.ManagementURL, DefaultNetBirdManagementURL)

	// Under multitenancy, only Flux's namespace has an account that may
	// install cluster-wide objects.
	releaseNamespace := NetBirdNamespace
	if n.ServiceAccount != "" {
		releaseNamespace = n.Namespace
	}
	return renderFolder("addons/netbird", n.Dir, struct {
		NetBird
		OCIRepositoryAPI, ReleaseNamespace string
	}{n, ociRepositoryAPI(n.FluxVersion), releaseNamespace})
}
