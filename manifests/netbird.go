package manifests

import "strings"

// Where the NetBird operator comes from, and where it looks for its API key.
const (
	DefaultNetBirdChart         = "oci://ghcr.io/netbirdio/helm-charts/netbird-operator"
	DefaultNetBirdVersion       = "0.8.0"
	DefaultNetBirdManagementURL = "https://api.netbird.io"
	NetBirdSecret               = "netbird-mgmt-api-key"
	NetBirdSecretKey            = "NB_API_KEY"
	// NetBirdAllowGroups is the annotation in which a NetworkRouter lists, with
	// commas, the groups that may connect.
	NetBirdAllowGroups = "pilotlight.sh/netbird-allow-groups"
)

// NetBirdNetwork is a routing peer, through which a NetBird network reaches Services.
type NetBirdNetwork struct {
	// Namespace and Name are the NetworkRouter's. The Services join a group of that Name.
	Namespace, Name string
	Zone            string
	AllowGroups     []string
}

// Router writes the NetworkRouter.
func (n NetBirdNetwork) Router() (File, error) {
	content, err := render("exposure/netbird-router.yaml", struct {
		NetBirdNetwork
		Allowed string
	}{n, strings.Join(n.AllowGroups, ",")})
	return File{Path: "router.yaml", Content: content}, err
}

// Resource writes the NetworkResource that publishes a Service.
func (n NetBirdNetwork) Resource(namespace, service string) (File, error) {
	content, err := render("exposure/netbird-resource.yaml", struct {
		NetBirdNetwork
		ServiceNamespace, Service string
	}{n, namespace, service})
	return File{Path: service + "." + namespace + ".yaml", Content: content}, err
}
