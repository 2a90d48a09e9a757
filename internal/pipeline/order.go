package pipeline

import (
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

// inOrder puts the changes that write in the order that is safe for this cluster.
func inOrder(changes plan.Plan, s *Snapshot) plan.Plan {
	first := []plan.Stage{plan.Trial, plan.KeyFile, plan.Repository, plan.Fence}
	groundwork := []plan.Stage{plan.Namespaces, plan.Seeds, plan.Prelude, plan.Groundwork}
	push := []plan.Stage{plan.Push, plan.AfterPush, plan.Hosts}
	start := []plan.Stage{plan.BeforeFlux, plan.Flux, plan.Takeover}
	last := []plan.Stage{plan.Data}

	switch {
	case s != nil && s.ReplacesClassicFlux():
		// The operator must own Flux before the root can prune the old files' objects.
		return changes.Ordered(slices.Concat(first, groundwork, start, push, last)...)
	case s != nil && s.Live.Running():
		// Flux may fetch the commit at once, so what it needs comes first.
		return changes.Ordered(slices.Concat(first, groundwork, push, start, last)...)
	default:
		// Nothing reads git yet, and a rejected push leaves the cluster untouched.
		return changes.Ordered(slices.Concat(first, push, groundwork, start, last)...)
	}
}

// ReplacesClassicFlux reports whether the commit removes the files of
// `flux bootstrap` while a root is there to prune their objects.
func (s *Snapshot) ReplacesClassicFlux() bool {
	return s.Before().Classic != nil && s.Tree().Classic == nil && s.Live.Root != nil
}
