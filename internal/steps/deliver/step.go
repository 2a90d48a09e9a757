package deliver

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Goal is what a command that changes one thing is judged by, besides the
// objects that its commit changes. The step that edits fills it in.
type Goal struct {
	// Awaited have to be ready, once Flux has applied the head.
	Awaited []report.Ref
	// Secrets have to hold git's values in the cluster, even if git held them before this run.
	Secrets []report.Ref
	// Keys are those of the Secrets that the command sets. If it names none, all count.
	Keys []string
}

// Step waits for the goal. With restart, it restarts the Pods that have read a Secret's old value.
func Step(goal *Goal, restart bool, outcome *wait.Outcome) pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		waits := s.Wait != pipeline.WaitNone && s.Wait != pipeline.WaitFlux
		delivery, err := Plan(ctx, s.Cluster, Request{
			Before: s.Before(), After: s.Tree(), Secrets: goal.Secrets, Keys: goal.Keys, Waits: waits, Restart: restart, Events: s.Sink,
		})
		if !waits {
			return outcome.Plan(s, ready.Flux), err
		}
		var last plan.Plan
		last = outcome.PlanWith(s, func(ctx plan.WriteContext) (err error) {
			last[0].Writes, err = delivery.Finish(ctx, goal.options(s), func(options ready.Options) error { return outcome.Await(ctx, s, options) })
			return err
		})
		return last, err
	}}
}

// options count an awaited add-on or HelmRelease with all that it runs, optional
// or not. Another Kustomization may hold unrelated apps.
func (g *Goal) options(s *pipeline.Snapshot) ready.Options {
	options := wait.Options(s, ready.Change)
	options.Instance = false
	for _, ref := range g.Awaited {
		k := s.Tree().Find(flux.KustomizeGroup, flux.Kustomization, ref.Namespace, ref.Name)
		if ref.Kind != flux.Kustomization || k != nil && k.GetLabels()[manifests.AddonLabel] != "" {
			options.Whole, options.RequireOptional = append(options.Whole, ref), true
		} else {
			options.Also = append(options.Also, ref)
		}
	}
	return options
}
