package ready

import (
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// HeldAnnotation says why a rehearsal keeps an object suspended.
const HeldAnnotation = "pilotlight.sh/held"

// bystander reports whether a kind is one that is not read, but that never turns
// healthy while it is suspended.
func bystander(group, kind string) bool {
	return group == flux.ImageGroup || group == "notification.toolkit.fluxcd.io" && kind == "Receiver" ||
		group == operatorGroup && kind == "ResourceSetInputProvider"
}

func held(message string) standing {
	return standing{health: report.Suspended, message: message, held: true}
}

// isHeld reports whether a rehearsal has suspended the object itself.
func (f facts) isHeld(ref report.Ref) bool {
	o := f.cluster.get(ref)
	return o != nil && o.held != "" && isFlux(ref.Kind)
}

// awaitHeld looks for held objects among all that o needs. They count only once
// o has come as far as it can without them.
func (a assessor) awaitHeld(o *object) (standing, bool) {
	if a.facts.isHeld(o.source) {
		return waiting(o.source), true
	}
	var needs []report.Ref
	switch source := a.cluster.get(o.source); {
	case o.state == failed && o.reason == "DependencyNotReady":
		needs = o.dependsOn
	case o.checking && source != nil && !a.facts.behindHead(source) && sameRevision(o.attempted, source.revision):
		needs = o.checks
	case o.ref.Kind == kindResourceSet && o.waits && waitsOrTimedOut(o):
		needs = a.facts.applied(o)
	case o.ref.Kind == kindRelease && waitsOrTimedOut(o): // Helm waits for its workloads.
	case o.ref == a.instance:
		needs = []report.Ref{o.sync}
	default:
		return standing{}, false
	}
	blockers := sets.Where(needs, a.facts.isHeld)
	aside := a.heldOutsideTree(o)
	if len(blockers) == 0 && aside == "" {
		return standing{}, false
	}
	for _, ref := range needs {
		if a.cluster.lacks(ref) && isFlux(ref.Kind) {
			return standing{}, false // That is a fault, whatever else is held.
		}
		if a.facts.unsettled(ref) && ref != o.ref {
			blockers = append(blockers, ref)
		}
	}
	if len(blockers) == 0 {
		return a.settleForHeld(o, aside), true
	}
	return waiting(blockers...), true
}

var timedOut = words(`timeout waiting for|timed out waiting|deadline exceeded|not ready\. status`)

func waitsOrTimedOut(o *object) bool {
	return o.state == working || o.state >= failed && timedOut.MatchString(o.message)
}

// heldOutsideTree names something held that o waits for and that is no part of the tree, or gives "".
func (a assessor) heldOutsideTree(o *object) string {
	for _, ref := range o.bystanders {
		if a.opts.Held != nil && a.opts.Held(ref) {
			return "waits for " + ref.String()
		}
	}
	for _, workload := range a.facts.awaitedByFlux(o) {
		if workload.state != succeeded && a.assessWorkload(workload).held {
			return "waits for " + workload.ref.String()
		}
	}
	if a.opts.Withheld == nil || o.ref == a.instance || o.reason == "DependencyNotReady" {
		return ""
	}
	return a.opts.Withheld(o.ref)
}

// spreadHolds counts as held whatever waits only for held objects, once the
// workloads that it has applied are up.
func (j *judgement) spreadHolds() {
	for spread := true; spread; {
		spread = false
		for _, n := range j.order {
			if n.health != report.Waiting || slices.ContainsFunc(n.blockers, func(ref report.Ref) bool { return !j.nodes[ref].held }) {
				continue
			}
			n.standing, spread = j.assessor.settleForHeld(j.cluster.get(n.ref), n.message), true
		}
	}
}

// settleForHeld keeps a held object from hiding a broken workload beside it.
func (a assessor) settleForHeld(o *object, message string) standing {
	if o == nil {
		return held(message)
	}
	if s, found := a.awaitPods(o); found {
		return s
	}
	if o.checking && !sameRevision(o.attempted, a.facts.revisionOf(o.source)) {
		return progressing("%s", o.message)
	}
	if o.checking {
		return a.assessWorkloads(o, held(message))
	}
	return held(message)
}

func (f facts) revisionOf(source report.Ref) string {
	if o := f.cluster.get(source); o != nil {
		return o.revision
	}
	return ""
}

// awaitSchema knows the API server's answer in the first seconds of a CRD whose
// objects a mutating admission policy has to see.
func (a assessor) awaitSchema(o *object) (standing, bool) {
	if o.state != failed || !strings.Contains(o.message, "There can be a delay between when CustomResourceDefinitions are created") {
		return standing{}, false
	}
	again := &request{target: o.ref, cause: "new kind", occasion: o.handled, delay: 2 * settle}
	return progressing("the API server is still learning a new kind").asking(again), true
}
