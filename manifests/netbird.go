package manifests

import (
	"cmp"
	"path"
	"strings"
)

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
	// NetBirdAllowGroups is the annotation in which a NetworkRouter lists, with
	// commas, the groups that may connect.
	NetBirdAllowGroups = "pilotlight.sh/netbird-allow-groups"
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
	data := struct {
		NetBird
		OCIRepositoryAPI, ReleaseNamespace string
		Patches                            []Patch
	}{n, ociRepositoryAPI(n.FluxVersion), releaseNamespace, []Patch{keepData}}

	files, err := renderFolder("addons/netbird/app", path.Join(n.Dir, "app"), data)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"kustomization.yaml", "sync.yaml"} {
		content, err := render("addons/netbird/"+name, data)
		if err != nil {
			return nil, err
		}
		files = append(files, File{Path: path.Join(n.Dir, name), Content: content})
	}
	return files, nil
}

// NetBirdNetwork is a routing peer, through which a NetBird network reaches Services.
type NetBirdNetwork struct {
	// Namespace and Name are the NetworkRouter's. The Services join a group of that Name.
	Namespace, Name string
	Zone            string
	AllowGroups     []string
}

// Router writes the NetworkRouter.
func (n NetBirdNetwork) Router() (File, error) {
	content, err := render("addons/netbird/network/router.yaml", struct {
		NetBirdNetwork
		Allowed string
	}{n, strings.Join(n.AllowGroups, ",")})
	return File{Path: "router.yaml", Content: content}, err
}

// Resource writes the NetworkResource that publishes a Service.
func (n NetBirdNetwork) Resource(namespace, service string) (File, error) {
	content, err := render("addons/netbird/network/resource.yaml", struct {
		NetBirdNetwork
		ServiceNamespace, Service string
	}{n, namespace, service})
	return File{Path: service + "." + namespace + ".yaml", Content: content}, err
}
