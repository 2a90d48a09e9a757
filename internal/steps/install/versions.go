package install

import (
	"cmp"
	"context"
	"errors"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// CheckVersions refuses a Flux that Kubernetes or the operator cannot run, and a
// downgrade that nobody asked for.
func (w Wanted) CheckVersions() pipeline.Step {
	return pipeline.Guard(func(_ context.Context, s *pipeline.Snapshot) error {
		wanted, installed := s.Tree().FluxVersion(), s.Live.Version()
		changed := wanted != s.Before().FluxVersion()
		if owner := cmp.Or(s.Live.Instance, s.Live.Root); !changed && owner != nil && kube.ManagedByFlux(owner) {
			// Flux moves itself to what git says.
			return checkOperatorShips(s, wanted, false)
		}
		return errors.Join(checkKubernetes(s, wanted, installed), checkOperatorShips(s, wanted, changed), w.refuseDowngrade(s, wanted, installed))
	})
}

func checkKubernetes(s *pipeline.Snapshot, wanted, installed string) error {
	lowest := versions.Kubernetes(wanted)
	if lowest == "" || versions.Equal(wanted, installed) || !s.Cluster.Version().LessThan(semver.MustParse(lowest)) {
		return nil
	}
	return report.Errorf(report.Refused, "Flux %s needs Kubernetes %s or newer, and the cluster runs %s", wanted, lowest, s.Cluster.Version()).
		WithHint("upgrade k3s, or choose an older Flux with --version (and --update, if git names the version)")
}

// checkOperatorShips looks only at a pair that this run makes. One that git
// already had is tried as it is, and the operator has the last word.
func checkOperatorShips(s *pipeline.Snapshot, wanted string, fluxChanged bool) error {
	t := s.Tree()
	operator, found := t.FindRelease(flux.Operator)
	before, _ := s.Before().FindRelease(flux.Operator)
	if !found || t.Instance == nil || !fluxChanged && operator.Version == before.Version ||
		nested.Text(t.Instance.Unstructured, "spec", "distribution", "artifact") != "" {
		return nil
	}
	if versions.Lacks(operator.Version, wanted) {
		return report.Errorf(report.Refused, "the Flux Operator %s cannot install Flux %s", operator.Version, wanted).
			WithHint("name an operator that ships it with --operator-version, or use Flux %s", versions.FluxFor(operator.Version))
	}
	if versions.Less(wanted, versions.Flux) && !versions.Shipped(wanted) {
		return report.Errorf(report.Refused, "pilotlight cannot run Flux %s through the operator", wanted).
			WithHint("choose a release from 2.3.0 on that the operator ships, such as %s, with --update --version", versions.Flux)
	}
	return nil
}

func (w Wanted) refuseDowngrade(s *pipeline.Snapshot, wanted, installed string) error {
	if !versions.Less(wanted, installed) {
		return nil
	}
	refusal := report.Errorf(report.Refused, "this would downgrade Flux from %s to %s", installed, wanted)
	if s.Live.Instance != nil && versions.Exact(wanted).Minor() < versions.Exact(installed).Minor() {
		return refusal.WithHint("the operator never goes back a minor version on a live cluster; run `pilotlight down` first, which keeps the workloads")
	}
	if w.fluxVersion() == "" {
		return refusal.WithHint("keep it with --update --version %s, or ask for the downgrade with --version %s", installed, wanted)
	}
	return nil
}
