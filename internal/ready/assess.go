package ready

import (
	"fmt"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// standing is where one object stands, and what would move it on.
type standing struct {
	health  report.Health
	message string
	// blockers are set if it is Waiting, and failure if it is Failing.
	blockers []report.Ref
	failure  *failure
	// request is worth making whatever else is going on.
	request *request
	// retry is worth making once nothing else moves, and has to fail before
	// the failure is final.
	retry *request
	// held says that a rehearsal keeps it, or all that it waits for, suspended.
	held bool
	// more are the failures of its other workloads, and warnings those of optional ones.
	more     []*failure
	warnings []report.Cause
	// started says that a workload is up, and only too young to be believed.
	started bool
	// passedOver says that its health checks were not waited for.
	passedOver bool
}

func progressing(format string, args ...any) standing {
	return standing{health: report.Progressing, message: fmt.Sprintf(format, args...)}
}

func waiting(blockers ...report.Ref) standing {
	message := "waits for " + blockers[0].String()
	if len(blockers) > 1 {
		message += fmt.Sprintf(" and %d more", len(blockers)-1)
	}
	return standing{health: report.Waiting, message: message, blockers: blockers}
}

func failing(f *failure) standing {
	return standing{health: report.Failing, message: f.message, failure: f}
}

func (s standing) asking(r *request) standing {
	s.request = r
	return s
}

// assess finds the first thing that keeps an object from being ready.
func (a assessor) assess(ref report.Ref) standing {
	o := a.cluster.get(ref)
	switch {
	case o == nil:
		return a.assessAbsent(ref)
	case isWorkload(ref.Kind) && a.whole[ref]:
		s := a.assessWorkload(o)
		s.message = strings.TrimPrefix(s.message, ref.String()+": ") // It is listed under that name.
		return a.waive(s, ref, a.cluster.get(o.owner))
	case ref.Kind == kindDeployment:
		return a.assessController(o)
	case o == a.rootSource && a.opts.deadCredential != nil && o.state < failed:
		return failing(a.opts.deadCredential)
	case o.held != "":
		return held(o.held)
	case o.suspended && a.facts.holdsHeadBack(o):
		return failing(&failure{message: "it is suspended, so commit " + brief(a.opts.Revision) + " cannot be applied", hint: resume(ref)})
	case o.suspended:
		return a.assessWorkloads(o, standing{health: report.Suspended, message: "suspended"})
	case a.facts.healthy(ref) && a.history.pending(o) && a.now.Sub(a.history.latest[ref].at) < briefly:
		return progressing("reconciling on request") // or it would turn unready just after the verdict
	}
	again, outdated := a.assessInputs(o)
	switch {
	case a.facts.healthy(ref) && outdated:
		return again
	case a.facts.healthy(ref):
		return a.assessWorkloads(o, standing{health: report.Healthy, message: o.message})
	}
	s := a.assessUnready(o)
	if again.request != nil && s.health == report.Failing && o.state >= failed {
		s.request = again.request // It may have failed on the old value.
	}
	return s
}

// assessUnready is for an object with which Flux is not done.
func (a assessor) assessUnready(o *object) standing {
	for _, step := range []func(*object) (standing, bool){
		a.awaitController, a.awaitSchema, a.awaitHeld, a.awaitSync, a.awaitSource, a.awaitDependencies, a.passOverChecks, a.awaitChecks, a.awaitPods,
	} {
		if s, found := step(o); found {
			return s
		}
	}
	switch o.state {
	case unseen:
		s := progressing("not yet seen by %s", kindOf(o.ref.Kind).controller)
		if o == a.rootSource && o.claimed { // a controller pauses after it has added its finalizer
			s.request = a.facts.fetch(o)
		}
		return s
	case working:
		return progressing("%s", o.message)
	case succeeded:
		return a.assessOutdated(o)
	default:
		return a.assessFailed(o)
	}
}

// healthy reports whether Flux has an object Ready for what it should be running.
func (f facts) healthy(ref report.Ref) bool {
	o := f.cluster.get(ref)
	if o == nil || o.state != succeeded || f.behindHead(o) || f.unseenChild(o) != none {
		return false
	}
	if o.source == none {
		return true
	}
	source := f.cluster.get(o.source)
	return source != nil && !f.behindHead(source) && !f.behindSource(o)
}

// behindHead reports whether a source of the branch has another commit than the head.
func (f facts) behindHead(o *object) bool {
	if f.opts.Revision == "" || o.ref.Kind != kindGit || f.rootSource == nil || o.origin != f.rootSource.origin {
		return false
	}
	return (o == f.rootSource || !o.suspended) && digest(o.revision) != f.opts.Revision
}

func (f facts) behindSource(o *object) bool {
	source := f.cluster.get(o.source)
	if source == nil || source.revision == "" || sameRevision(o.built, source.revision) {
		return false
	}
	// Only a Kustomization is sure to name its revision as the source does.
	return o.ref.Kind == kindKustomization || o.built != "" && !f.history.answered(f.catchUp(o), o)
}

func (f facts) holdsHeadBack(o *object) bool {
	if o.ref == f.root && f.rootSource != nil && f.rootSource.ref.Kind == kindGit {
		return f.opts.Revision != "" && digest(o.built) != f.opts.Revision
	}
	return f.behindHead(o)
}

// unseenChild returns an entry of o's inventory that has yet to show up, so
// that a tree is never ready merely because its branches have not been seen.
func (f facts) unseenChild(o *object) report.Ref {
	for _, ref := range o.inventory {
		matters := isFlux(ref.Kind) && f.counts(o.ref) || o.ref.Kind == kindInstance
		// A Helm release may keep what it no longer has, and does not put it back.
		if matters && o.ref.Kind != kindRelease && f.cluster.lacks(ref) && !f.history.answered(reapply(o.ref), o) {
			return ref
		}
	}
	return none
}

func (a assessor) assessAbsent(ref report.Ref) standing {
	for _, maker := range []report.Ref{a.instance, a.root} {
		if maker == ref {
			break
		}
		if o := a.cluster.get(maker); maker != none && !a.facts.healthy(maker) && (o == nil || !o.suspended) {
			return waiting(maker)
		}
	}
	return failing(&failure{message: "it does not exist", patience: briefly, absence: true,
		hint: "check that git defines it, and run `pilotlight up`"})
}

func (a assessor) assessController(o *object) standing {
	trouble := a.facts.troubleOf(o)
	if trouble == nil {
		return progressing("%s", o.message)
	}
	s := failing(trouble)
	if instance := a.cluster.get(o.owner); o.owner.Kind == kindInstance && instance != nil && instance.state == succeeded {
		s.request = reapply(o.owner) // the operator undoes a change made by hand
	}
	return s
}

// assessOutdated is for an object whose status tells of an earlier state of affairs.
func (a assessor) assessOutdated(o *object) standing {
	if a.facts.behindHead(o) {
		message := fmt.Sprintf("it has commit %s, but the branch's head is %s", brief(o.revision), brief(a.opts.Revision))
		if r := a.facts.fetch(o); !a.history.answered(r, o) {
			return progressing("%s", message).asking(r)
		}
		*a.fetched = o.revision
		return failing(&failure{message: message, patience: aWhile, hint: "check that it follows the repository and branch that were pushed to"})
	}
	if child := a.facts.unseenChild(o); child != none {
		return progressing("%s has not appeared", child).asking(reapply(o.ref))
	}
	s := progressing("revision %s is not applied yet", brief(a.cluster.get(o.source).revision))
	if o.ref.Kind != kindKustomization { // kustomize-controller never misses a new revision
		s.request = a.facts.catchUp(o)
	}
	return s
}

func (a assessor) assessFailed(o *object) standing {
	f := failureOf(o)
	s := failing(f)
	s.request = a.facts.remedy(o, f)
	// A release that ran out of retries is worth a reset only if time may have helped.
	if o.state == failed || o.ref.Kind == kindRelease && (f.patience > 0 || f.absence) {
		s.retry = &request{target: o.ref, cause: "retry"}
	}
	return s
}

func resume(ref report.Ref) string {
	return fmt.Sprintf("remove spec.suspend from %s, in git if it is set there", ref)
}
