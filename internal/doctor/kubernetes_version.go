package doctor

import (
	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var kubernetesVersion = rule[*cluster]{"kubernetes-version", checkKubernetesVersion}

func checkKubernetesVersion(c *cluster) ([]report.Finding, error) {
	lowest := versions.Kubernetes(c.flux.Version)
	if lowest == "" {
		return nil, errNoEvidence
	}
	if !c.client.Version().LessThan(semver.MustParse(lowest)) {
		return found()
	}
	// A Flux that is there already is unsupported, but `up` leaves it running.
	severity := errorIf(!versions.Equal(c.flux.Version, c.flux.Installed))
	return found(findingf(severity, "Flux %s needs Kubernetes %s or newer, and the cluster runs %s", c.flux.Version, lowest, c.client.Version()).
		fix("upgrade k3s, one minor version at a time, or choose an older Flux with `pilotlight up --version`"))
}
