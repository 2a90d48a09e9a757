package manifests

import (
	"cmp"

	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
)

// Defaults for the Flux Operator and the Flux that it installs.
const (
	DefaultNamespace     = "flux-system"
	DefaultOperatorChart = "oci://ghcr.io/controlplaneio-fluxcd/charts/flux-operator"
	DefaultKeySecret     = "sops-age"
)

// Operator is the Helm release through which the Flux Operator upgrades itself.
// Empty fields take the defaults.
type Operator struct {
	Namespace   string
	ReleaseName string
	Chart       Chart
	// Values are the chart's. Nil turns off the web page, which has no login, and
	// keeps the operator off 32-bit nodes.
	Values map[string]any
	// ServiceAccount is what helm-controller acts as; a multitenant Flux needs one.
	ServiceAccount string
	// FluxVersion decides which API versions are written.
	FluxVersion string
}

// Render writes the operator's OCIRepository and HelmRelease.
func (o Operator) Render() ([]byte, error) {
	o.Namespace = cmp.Or(o.Namespace, DefaultNamespace)
	o.ReleaseName = cmp.Or(o.ReleaseName, "flux-operator")
	o.Chart.URL = cmp.Or(o.Chart.URL, DefaultOperatorChart)
	o.Chart.Version = cmp.Or(o.Chart.Version, versions.Operator)
	return render("flux-system/flux-operator.yaml", struct {
		Operator
		OCIRepositoryAPI string
		DefaultValues    bool
	}{o, ociRepositoryAPI(o.FluxVersion), o.Values == nil})
}

func ociRepositoryAPI(flux string) string {
	if versions.FluxBefore(flux, "2.6.0") {
		return "source.toolkit.fluxcd.io/v1beta2"
	}
	return "source.toolkit.fluxcd.io/v1"
}
