// Package uninstall removes Flux and its operator, however they were installed.
// Workloads, Namespaces, Secrets and other Helm releases stay.
package uninstall

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
)

// Step needs no repository, and no controller to be alive.
type Step struct{}

// Edit leaves git as it is.
func (Step) Edit(context.Context, pipeline.View, *draft.Draft) error { return nil }

// Plan stops the controllers first, since one that sees its object deleted prunes
// what the object made. Each change removes only what no earlier one is found by,
// which lets a second run finish the job.
func (Step) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	cluster, err := view.OpenCluster()
	if err != nil {
		return nil, err
	}
	if err := cluster.RequireAdmin(ctx); err != nil {
		return nil, err
	}
	found, err := findInstallation(ctx, cluster)
	if err != nil {
		return nil, err
	}
	r := removal{cluster: cluster, installation: found}
	return plan.Sequence(r.planStop(), r.planReleases(), r.planKinds(), r.planParts()), nil
}
