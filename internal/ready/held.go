package ready

import (
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// HeldAnnotation says why a rehearsal keeps an object suspended.
const HeldAnnotation = "pilotlight.sh/held"

// bystander reports whether a kind is one that is not read, but that never turns
// healthy while it is suspended.
func bystander(group, kind string) bool {
	return group == "image.toolkit.fluxcd.io" || group == "notification.toolkit.fluxcd.io" && kind == "Receiver" ||
		group == operatorGroup && kind == "ResourceSetInputProvider"
}

func held(message string) standing {
	return standing{health: report.Suspended, message: message, held: true}
}

// isHeld reports whether a rehearsal has suspended the object itself.
func (j *judgement) isHeld(ref report.Ref) bool {
	o := j.cluster.get(ref)
	return o != nil && o.held != "" && isFlux(ref.Kind)
}

// awaitHeld looks for held objects among all that o needs. They count only once
// o has come as far as it can without them.
func (j *judgement) awaitHeld(o *object) (standing, bool) {
	if j.isHeld(o.source) {
		return waiting(o.source), true
	}
	var needs []report.Ref
	switch source := j.cluster.get(o.source); {
	case o.state == failed && o.reason == "DependencyNotReady":
		needs = o.dependsOn
	case o.checking && source != nil && !j.behindHead(source) && sameRevision(o.attempted, source.revision):
		needs = o.checks
	case o.ref.Kind == kindResourceSet && o.waits && waitsOrTimedOut(o):
		needs = j.applied(o)
	case o.ref.Kind == kindRelease && waitsOrTimedOut(o): // Helm waits for its workloads.
	case o.ref == j.instance:
		needs = []report.Ref{o.sync}
	default:
		return standing{}, false
	}
	blockers := slices.DeleteFunc(slices.Clone(needs), func(ref report.Ref) bool { return !j.isHeld(ref) })
	aside := j.heldAside(o)
	if len(blockers) == 0 && aside == "" {
		return standing{}, false
	}
	for _, ref := range needs {
		if j.cluster.lacks(ref) && isFlux(ref.Kind) {
			return standing{}, false // That is a fault, whatever else is held.
		}
		if j.unsettled(ref) && ref != o.ref {
			blockers = append(blockers, ref)
		}
	}
	if len(blockers) == 0 {
		return j.settleForHeld(o, aside), true
	}
	return waiting(blockers...), true
}

var timedOut = words(`timeout waiting for|timed out waiting|deadline exceeded|not ready\. status`)

func waitsOrTimedOut(o *object) bool {
	return o.state == working || o.state >= failed && timedOut.MatchString(o.message)
}

// heldAside names something held that o waits for and that is no part of the tree, or gives "".
func (j *judgement) heldAside(o *object) string {
	for _, ref := range o.bystanders {
		if j.opts.Held != nil && j.opts.Held(ref) {
			return "waits for " + ref.String()
		}
	}
	for _, workload := range j.awaitedByFlux(o) {
		if workload.state != succeeded && j.assessWorkload(workload).held {
			return "waits for " + workload.ref.String()
		}
	}
	if j.opts.Withheld == nil || o.ref == j.instance || o.reason == "DependencyNotReady" {
		return ""
	}
	return j.opts.Withheld(o.ref)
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
			n.standing, spread = j.settleForHeld(j.cluster.get(n.ref), n.message), true
		}
	}
}

// settleForHeld keeps a held object from hiding a broken workload beside it.
func (j *judgement) settleForHeld(o *object, message string) standing {
	if o == nil {
		return held(message)
	}
	if s, found := j.awaitPods(o); found {
		return s
	}
	if o.checking && !sameRevision(o.attempted, j.revisionOf(o.source)) {
		return progressing("%s", o.message)
	}
	if o.checking {
		return j.assessWorkloads(o, held(message))
	}
	return held(message)
}

func (j *judgement) revisionOf(source report.Ref) string {
	if o := j.cluster.get(source); o != nil {
		return o.revision
	}
	return ""
}

// markHeld tells the held objects of the Snapshot from those that git suspends.
func (j *judgement) markHeld() {
	for i, listed := range j.snapshot.Objects {
		j.snapshot.Objects[i].Held = j.nodes[listed.Ref].held
	}
}

// awaitSchema knows the API server's answer in the first seconds of a CRD whose
// objects a mutating admission policy has to see.
func (j *judgement) awaitSchema(o *object) (standing, bool) {
	if o.state != failed || !strings.Contains(o.message, "There can be a delay between when CustomResourceDefinitions are created") {
		return standing{}, false
	}
	again := &request{target: o.ref, cause: "new kind", occasion: o.handled, delay: 2 * settle}
	return progressing("the API server is still learning a new kind").asking(again), true
}
