package ready

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Each await method looks at one thing that an object needs, and reports
// whether that is what holds the object up.

// awaitController blames a controller that cannot run, or has not started.
func (a assessor) awaitController(o *object) (standing, bool) {
	controller := a.cluster.get(report.Ref{Kind: kindDeployment, Namespace: a.namespace, Name: kindOf(o.ref.Kind).controller})
	if controller == nil || controller.state == succeeded || (o.state != unseen || o.claimed) && a.facts.troubleOf(controller) == nil {
		return standing{}, false
	}
	return waiting(controller.ref), true
}

// awaitSync follows the operator's health check of what it has applied.
func (a assessor) awaitSync(o *object) (standing, bool) {
	if o.ref != a.instance || o.state != working && (o.state != failed || !strings.Contains(o.message, "waiting for")) {
		return standing{}, false
	}
	var blockers []report.Ref
	for _, part := range a.owned[o.ref] {
		if (part.ref.Kind == kindDeployment || isFlux(part.ref.Kind)) && part.state != succeeded && !part.suspended {
			blockers = append(blockers, part.ref)
		}
	}
	switch {
	case len(blockers) > 0:
		return waiting(blockers...), true
	case a.facts.healthy(o.sync):
		return progressing("%s", o.message).asking(a.facts.restartHealthCheck(o)), true
	}
	return standing{}, false
}

func (a assessor) awaitSource(o *object) (standing, bool) {
	if o.source == none {
		return standing{}, false
	}
	source := a.cluster.get(o.source)
	switch {
	case source == nil && (o.ownsChart || o.state < succeeded):
		return standing{}, false
	case source == nil:
		return failing(a.cluster.missing(o.ref, "its source reference", o.source)), true
	case source.suspended && source.revision == "" && source.state != succeeded:
		return failing(&failure{message: fmt.Sprintf("its source %s is suspended", o.source), hint: resume(o.source)}), true
	case a.facts.behindHead(source), !source.suspended && !a.facts.healthy(o.source) && (o.state != working || source.revision == ""):
		return waiting(o.source), true
	case o.state == failed && lackedSource(o) && !a.history.answered(a.facts.catchUp(o), o):
		return progressing("its source has turned ready").asking(a.facts.catchUp(o)), true
	case o.state == stalled && o.ref.Kind == kindRelease && a.facts.behindSource(o):
		return a.assessOutdated(o), true
	}
	return standing{}, false
}

// lackedSource reports whether o has failed only for want of its source's artifact.
func lackedSource(o *object) bool {
	switch o.reason {
	case "SourceNotReady", "NoSourceArtifact", "SourceUnavailable":
		return true
	case "ArtifactFailed":
		return strings.Contains(o.message, "not found") && !strings.Contains(o.message, "path not found")
	}
	return false
}

func (a assessor) awaitDependencies(o *object) (standing, bool) {
	if o.state != failed || o.reason != "DependencyNotReady" {
		return standing{}, false
	}
	var blockers []report.Ref
	for _, ref := range o.dependsOn {
		switch dependency := a.cluster.get(ref); {
		case dependency == nil:
			return failing(a.cluster.missing(o.ref, "its dependsOn", ref)), true
		case a.facts.healthy(ref):
		case dependency.suspended:
			return failing(&failure{message: fmt.Sprintf("its dependency %s is suspended and not up to date", ref), hint: resume(ref)}), true
		default:
			blockers = append(blockers, ref)
		}
	}
	if len(blockers) > 0 {
		return waiting(blockers...), true
	}
	if r := a.facts.unblock(o); !a.history.answered(r, o) {
		return progressing("its dependencies have turned ready").asking(r), true
	}
	return failing(&failure{message: o.message, patience: aWhile, absence: true, hint: "check the entry under spec.dependsOn"}), true
}

// awaitChecks looks at what a Kustomization's health checks look at.
func (a assessor) awaitChecks(o *object) (standing, bool) {
	if !o.checking {
		return standing{}, false
	}
	var absent report.Ref
	var blockers []report.Ref
	for _, ref := range o.checks {
		switch {
		case a.cluster.lacks(ref) && !runsToCompletion(ref.Kind) && !slices.Contains(o.inventory, ref):
			absent = cmp.Or(absent, ref)
		case ref != o.ref && a.facts.unsettled(ref):
			blockers = append(blockers, ref)
		}
	}
	if absent != none && len(blockers) == 0 { // one of its releases may yet make the object
		blockers = slices.DeleteFunc(a.facts.applied(o), func(ref report.Ref) bool {
			return !a.facts.unsettled(ref) || slices.Contains(a.cluster.get(ref).dependsOn, o.ref)
		})
	}
	switch {
	case len(blockers) > 0:
		return waiting(blockers...), true
	case absent != none:
		return failing(a.cluster.missing(o.ref, "its health check", absent)), true
	}
	return standing{}, false
}

// unsettled reports whether ref is a Flux object that is still waited for.
func (f facts) unsettled(ref report.Ref) bool {
	o := f.cluster.get(ref)
	return o != nil && isFlux(ref.Kind) && !o.suspended && !f.healthy(ref)
}

// awaitPods looks at the workloads that Flux's own check waits for.
func (a assessor) awaitPods(o *object) (standing, bool) {
	if o.state == succeeded {
		return standing{}, false
	}
	var slow string
	// An optional workload is to blame only if no other is.
	workloads := a.facts.awaitedByFlux(o)
	slices.SortStableFunc(workloads, func(x, y *object) int { return min(len(x.optional), 1) - min(len(y.optional), 1) })
	for _, workload := range workloads {
		switch s := a.assessWorkload(workload); {
		case s.health == report.Failing:
			evidence := *s.failure
			if o.state >= failed {
				evidence.details = []string{o.message}
			}
			return failing(&evidence), true
		case s.health == report.Progressing && !s.started:
			slow = cmp.Or(slow, s.message)
		}
	}
	if slow != "" && o.state == working {
		return progressing("%s", slow), true
	}
	return standing{}, false
}
