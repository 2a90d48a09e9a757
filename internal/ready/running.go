package ready

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Flux's Ready says that objects were applied and, at best, that they were
// healthy at the time. This file looks at whether the workloads run now.

// deepest bounds a walk among objects that may apply or check each other in a ring.
const deepest = 32

const optionalPrefix = "optional: "

// assessWorkloads is the standing of an object with which Flux is done.
func (a assessor) assessWorkloads(o *object, otherwise standing) standing {
	if !a.facts.counts(o.ref) {
		return otherwise
	}
	var slow *standing
	var failures []*failure
	var warnings []report.Cause
	for _, ref := range a.facts.workloadsOf(o) {
		s := a.assessMissing(o, ref)
		if w := a.cluster.get(ref); w != nil {
			s = a.assessWorkload(w)
		}
		s = a.waive(s, ref, o)
		warnings = append(warnings, s.warnings...)
		switch {
		case s.health == report.Failing:
			failures = append(failures, s.failure)
		case s.health == report.Progressing && (slow == nil || s.request != nil):
			slow = &s
		}
	}
	result := otherwise
	if slow != nil {
		result = *slow
	}
	if len(failures) > 0 {
		// Giving up has to wait for the failure that is given the most time.
		slices.SortStableFunc(failures, func(x, y *failure) int { return cmp.Compare(y.patience, x.patience) })
		result = failing(failures[0]).asking(result.request)
		result.more = failures[1:]
	}
	result.warnings = warnings
	return result
}

// workloadsOf lists the workloads that o has applied. Flux's own controllers
// are judged apart.
func (f facts) workloadsOf(o *object) []report.Ref {
	refs := slices.Clone(o.inventory)
	if !o.hasInventory { // as for a HelmRelease before Flux 2.8
		for _, w := range f.owned[o.ref] {
			if !w.derived {
				refs = append(refs, w.ref)
			}
		}
	}
	return slices.DeleteFunc(refs, func(ref report.Ref) bool {
		w := f.cluster.get(ref)
		return !isWorkload(ref.Kind) || o.ref.Kind == kindInstance || w != nil && f.isController(w)
	})
}

func (f facts) isController(w *object) bool {
	return w.ref.Kind == kindDeployment && w.partOfFlux && w.ref.Namespace == f.namespace
}

// assessMissing is the standing of a workload in o's inventory that was not found.
func (a assessor) assessMissing(o *object, ref report.Ref) standing {
	switch {
	case !a.cluster.lacks(ref), runsToCompletion(ref.Kind), o.suspended:
	case o.ref.Kind == kindRelease:
		return failing(&failure{message: fmt.Sprintf("%s was installed, and no longer exists", ref), patience: briefly, absence: true,
			hint: fmt.Sprintf("Helm does not put it back by itself: run `flux reconcile helmrelease -n %s %s --force`", o.ref.Namespace, o.ref.Name)})
	case !a.history.answered(reapply(o.ref), o): // If it is still missing then, git tells Flux to skip it.
		return progressing("%s does not exist", ref).asking(reapply(o.ref))
	}
	return standing{health: report.Healthy}
}

// assessWorkload is the standing of one workload, waived or not.
func (a assessor) assessWorkload(w *object) standing {
	pods := a.facts.podsOf(w)
	switch {
	case w.held != "" || slices.ContainsFunc(pods, func(pod *object) bool { return pod.held != "" }):
		return held("held by the rehearsal")
	case w.suspended:
		return standing{health: report.Suspended, message: "suspended"}
	case w.state != succeeded && !a.facts.runsOnOnlineNodes(w):
		if trouble := a.facts.troubleOf(w); trouble != nil {
			return failing(trouble)
		}
		if w.overdue != nil {
			return failing(w.overdue)
		}
		return progressing("%s: %s", w.ref, w.message)
	case w.ref.Kind == kindJob:
		return standing{health: report.Healthy}
	}
	// A workload's counts lag behind its Pods, and a Pod that keeps crashing is Ready between crashes.
	for _, pod := range pods {
		if trouble := a.facts.troubleOf(pod); trouble != nil {
			return failing(trouble)
		}
		// A longer wait would be for a node's clock that is ahead of this one.
		if left := pod.steadyAt.Sub(a.now); pod.state == succeeded && left > 0 && left <= longestTrial {
			s := progressing("%s has only just started", pod.ref)
			s.started = true
			return s
		}
	}
	return standing{health: report.Healthy}
}

func (f facts) podsOf(w *object) []*object {
	if w.ref.Kind == kindPod {
		return []*object{w}
	}
	return sets.Where(f.owned[w.ref], func(part *object) bool { return part.ref.Kind == kindPod })
}

// offline reports whether o is a DaemonSet's Pod on a node that is not Ready.
// Any other Pod could move to another node, so its workload is down.
func (f facts) offline(o *object) bool {
	node := f.cluster.get(o.node)
	return o.owner.Kind == kindDaemonSet && node != nil && node.state != succeeded
}

// runsOnOnlineNodes reports whether all that a DaemonSet lacks is on offline nodes.
func (f facts) runsOnOnlineNodes(w *object) bool {
	var running, away int64
	for _, pod := range f.podsOf(w) {
		switch {
		case f.offline(pod):
			away++
		case pod.state == succeeded:
			running++
		default:
			return false
		}
	}
	return away > 0 && w.state != unseen && running+away >= w.wanted && w.outdated <= away
}

// waive turns the fault of an optional workload into a warning.
func (a assessor) waive(s standing, workload report.Ref, applier *object) standing {
	reason := a.facts.whyOptional(workload, applier)
	if reason == "" || s.health != report.Failing && s.health != report.Progressing {
		return s
	}
	waived := standing{health: report.Suspended, message: optionalPrefix + s.message}
	if !s.started {
		waived.warnings = []report.Cause{{Ref: workload, Message: strings.TrimPrefix(s.message, workload.String()+": "), Health: s.health, Hint: reason}}
	}
	return waived
}

// whyOptional returns the nearest waiver on a workload or above it, or "".
func (f facts) whyOptional(workload report.Ref, applier *object) string {
	if f.opts.RequireOptional {
		return ""
	}
	if w := f.cluster.get(workload); w != nil && w.optional != "" {
		return w.optional
	}
	for depth := 0; applier != nil && depth < deepest; applier, depth = f.cluster.get(applier.owner), depth+1 {
		if applier.optional != "" {
			return applier.optional
		}
	}
	return ""
}

// passOverChecks accepts a Kustomization that has applied its revision, and
// whose health checks wait only for what does not count here. It cannot if
// another object waits for it, since Flux itself holds that one up.
func (a assessor) passOverChecks(o *object) (standing, bool) {
	switch {
	case !o.checking || a.needed[o.ref] || a.opts.Scope == Flux:
		return standing{}, false
	case a.facts.counts(o.ref) && !a.facts.checksOnlyExcused(o, 0):
		return standing{}, false
	case !a.facts.hasApplied(o):
		return progressing("Flux applies revision %s once the health checks of an earlier one have timed out", brief(a.facts.revisionOf(o.source))), true
	}
	s := a.assessWorkloads(o, standing{health: report.Healthy, message: "applied; its health checks have not passed"})
	// Its answer comes only when the checks end, so the caller has to look for the effect.
	if again, _ := a.assessInputs(o); again.request != nil && !a.history.delivered(again.request, o) {
		s = again
	}
	s.passedOver = true
	return s, true
}

// hasApplied reports whether the health checks that o is at are those of its
// present spec and revision.
func (f facts) hasApplied(o *object) bool {
	return o.checking && !o.checksOldSpec && sameRevision(o.attempted, f.revisionOf(o.source))
}

// unhealthyObject matches an entry in the message of a health check that has failed.
var unhealthyObject = regexp.MustCompile(`(\w+)/(?:([^/ ]+)/)?([^/ ]+) status: '`)

// checksOnlyExcused reports whether o's health checks hang on optional workloads,
// offline nodes or the Jobs of a CronJob, and on nothing else that can be seen.
func (f facts) checksOnlyExcused(o *object, depth int) bool {
	if o.watchesJobs {
		return true
	}
	var excused []report.Ref
	for _, ref := range o.checks {
		switch checked := f.cluster.get(ref); {
		case checked == nil && f.cluster.lacks(ref) && !runsToCompletion(ref.Kind):
			return false
		case checked == nil || ref == o.ref || checked.state == succeeded:
		case isWorkload(ref.Kind) && (f.whyOptional(ref, o) != "" || f.runsOnOnlineNodes(checked)):
			excused = append(excused, ref)
		case depth < deepest && f.hasApplied(checked) && f.checksOnlyExcused(checked, depth+1):
			excused = append(excused, ref)
		default:
			return false
		}
	}
	for _, match := range unhealthyObject.FindAllStringSubmatch(o.message, -1) {
		if !slices.Contains(excused, report.Ref{Kind: match[1], Namespace: match[2], Name: match[3]}) {
			return false
		}
	}
	return len(excused) > 0
}
