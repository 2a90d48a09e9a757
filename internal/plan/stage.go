package plan

import (
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// Stage says which part of a run a change belongs to. Changes of one stage run
// side by side, and the pipeline decides the order of the stages.
type Stage int

// A change that names no stage is Groundwork.
const (
	// Groundwork is what Flux needs in the cluster: Secrets, and the operator.
	Groundwork Stage = iota
	// Clearing changes what the other steps have planned from. It runs alone,
	// and then the pipeline plans again.
	Clearing
	// Trial tries, from inside the cluster, what the commit is about to name.
	Trial
	// KeyFile puts a new age key on disk, before anything is encrypted to it.
	KeyFile
	// Repository creates the repository at its host.
	Repository
	// Fence keeps a rehearsal in, before anything of it starts.
	Fence
	// Namespaces hold the Groundwork.
	Namespaces
	// Seeds are the objects that the user has saved, and the keys of other controllers.
	Seeds
	// Prelude is what even the operator may need: the network plug-in, and CRDs.
	Prelude
	// Push gives git the commit.
	Push
	// AfterPush is right only once git has the commit.
	AfterPush
	// Hosts makes the machines what git says. The later stages are then planned again.
	Hosts
	// BeforeFlux has to be in place when Flux starts.
	BeforeFlux
	// Flux starts Flux.
	Flux
	// Takeover waits until the operator runs a Flux that was there before.
	Takeover
	// Data restores the volumes whose claims Flux makes.
	Data
	// Summary notes what holds even if the wait fails. It and the later stages
	// come when all is written, and other runs may write again.
	Summary
	// Readiness waits for the cluster.
	Readiness
	// Advice tells the user what to do with a cluster that is ready.
	Advice
)

// In puts every change of p in a stage, and returns p.
func (p Plan) In(stage Stage) Plan {
	for _, change := range p {
		change.stage = stage
	}
	return p
}

// Ordered returns the changes of the given stages, each stage after those before it.
func (p Plan) Ordered(stages ...Stage) Plan {
	parts := make([]Plan, len(stages))
	for i, stage := range stages {
		parts[i] = sets.Where(p, func(change *Change) bool { return change.stage == stage })
	}
	return Sequence(parts...)
}

// UpTo cuts an Ordered plan off after a stage. It is empty if no change is in that stage.
func (p Plan) UpTo(stage Stage) Plan {
	for len(p) > 0 && p[len(p)-1].stage != stage {
		p = p[:len(p)-1]
	}
	return p
}

// Each plans for all items side by side, and joins the plans in the items' order.
func Each[T any](items []T, planFor func(T) (Plan, error)) (Plan, error) {
	plans, jobs := make([]Plan, len(items)), make([]func() error, len(items))
	for i, item := range items {
		jobs[i] = func() (err error) {
			plans[i], err = planFor(item)
			return err
		}
	}
	err := parallel.All(jobs...)
	return slices.Concat(plans...), err
}
