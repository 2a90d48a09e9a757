package ready

import (
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// history is what one Wait has seen and asked for so far.
type history struct {
	// first holds each object as it was first seen, and taken when its controller first had a word on it.
	first map[report.Ref]sighting
	taken map[report.Ref]time.Time
	// wanted is since when each request has been worthwhile without a break.
	wanted map[request]time.Time
	sent   map[request]bool
	// tally counts the requests sent for each target and cause.
	tally map[request]int
	// latest is the last request to each object.
	latest map[report.Ref]dispatch
	// failing is since when an object has failed, its retries notwithstanding.
	failing map[report.Ref]time.Time
	// arrived holds the objects that have been ready, and advanced is when it last grew.
	arrived  map[report.Ref]bool
	advanced time.Time
}

type sighting struct {
	state state
	at    time.Time
}

type dispatch struct {
	replaced string // the annotation that it overwrote
	at       time.Time
}

func newHistory() *history {
	return &history{
		first: map[report.Ref]sighting{}, sent: map[request]bool{}, tally: map[request]int{},
		taken: map[report.Ref]time.Time{}, latest: map[report.Ref]dispatch{},
		failing: map[report.Ref]time.Time{}, arrived: map[report.Ref]bool{},
	}
}

func (r request) identity() request {
	r.delay = 0
	return r
}

func (r request) class() request { return request{target: r.target, cause: r.cause} }

// failedBefore reports whether an object's trouble is older than this Wait.
func (h *history) failedBefore(ref report.Ref) bool {
	first, seen := h.first[ref]
	return !seen || first.state != unseen
}

// pending reports whether o's controller has yet to answer a request of ours.
func (h *history) pending(o *object) bool {
	latest, asked := h.latest[o.ref]
	return asked && (o.requested == latest.replaced || o.handled != o.requested)
}

func (h *history) answered(r *request, o *object) bool {
	return h.sent[r.identity()] && !h.pending(o)
}

// delivered reports whether a request is on the object, answered or not.
func (h *history) delivered(r *request, o *object) bool {
	return h.sent[r.identity()] && o.requested != h.latest[o.ref].replaced
}

// still is how long an object has been failing while nothing turned ready.
func (h *history) still(ref report.Ref, now time.Time) time.Duration {
	since, ok := h.failing[ref]
	if !ok {
		return 0
	}
	return min(now.Sub(since), now.Sub(h.advanced))
}

// record takes note of a verdict, and returns those of its requests that are
// due: never a second to an object that has not answered the first.
func (h *history) record(c cluster, v verdict, now time.Time) []request {
	for _, listed := range v.snapshot.Objects {
		h.note(listed, c.get(listed.Ref), now)
	}
	var due []request
	wanted := map[request]time.Time{}
	for _, r := range v.requests {
		id, target := r.identity(), c.get(r.target)
		since, ok := h.wanted[id]
		if !ok {
			since = now
		}
		wanted[id] = since
		if h.sent[id] || h.tally[r.class()] >= mostRequests || h.pending(target) || now.Sub(since) < r.delay {
			continue
		}
		h.sent[id], h.latest[r.target] = true, dispatch{replaced: target.requested, at: now}
		h.tally[r.class()]++
		due = append(due, r)
	}
	h.wanted = wanted
	return due
}

func (h *history) note(listed report.Object, o *object, now time.Time) {
	if _, seen := h.first[listed.Ref]; !seen && o != nil {
		h.first[o.ref] = sighting{state: o.state, at: now}
	}
	if _, seen := h.taken[listed.Ref]; !seen && o != nil && o.state != unseen {
		h.taken[o.ref] = now
	}
	if _, seen := h.failing[listed.Ref]; !seen && listed.Health == report.Failing {
		h.failing[listed.Ref] = now
	}
	if listed.Ready {
		delete(h.failing, listed.Ref)
		if !h.arrived[listed.Ref] {
			h.arrived[listed.Ref], h.advanced = true, now
		}
	}
}

const (
	// settle gives controllers and watches the time to notice a change by themselves.
	settle = time.Second
	// mostRequests bounds the requests to one object for one cause, should the
	// cause recur, as when a dependency turns ready a second time.
	mostRequests = 3
	// operatorPoll is the interval of the operator's health check.
	operatorPoll = 5 * time.Second
)

// request asks a controller to reconcile an object now. Equal requests are sent once.
type request struct {
	target report.Ref
	// cause is why, and occasion tells one occurrence of the cause from the next.
	cause, occasion string
	// delay is how long the request has to stay worthwhile before it is sent.
	delay time.Duration
}

func (f facts) fetch(source *object) *request {
	return &request{target: source.ref, cause: "new commit", occasion: f.opts.Revision + source.revision}
}

// catchUp is a safety net: controllers watch their sources, but can miss the
// moment at which one turns ready without a new revision.
func (f facts) catchUp(o *object) *request {
	return &request{target: o.ref, cause: "source ready", occasion: f.cluster.get(o.source).revision, delay: settle}
}

// unblock saves the half minute after which a controller looks at dependencies again.
func (f facts) unblock(o *object) *request {
	r := &request{target: o.ref, cause: "dependencies ready"}
	for _, ref := range o.dependsOn {
		dependency := f.cluster.get(ref)
		if f.history.pending(dependency) { // it is about to turn unready for a moment
			r.delay = settle
		}
		r.occasion += fmt.Sprint(dependency.since.Unix(), dependency.built, dependency.handled)
	}
	return r
}

func reapply(ref report.Ref) *request {
	return &request{target: ref, cause: "drift", delay: settle}
}

// restartHealthCheck restarts the operator's health check, all of which would now pass, if
// that is quicker than its next poll. The check began when the root appeared,
// and a restart takes about half as long as the way there did.
func (f facts) restartHealthCheck(instance *object) *request {
	applied := f.history.first[instance.sync].at
	restart := applied.Sub(f.history.taken[instance.ref]) / 2
	sincePoll := f.now.Sub(applied) % operatorPoll
	if instance.state == working && (restart <= 0 || sincePoll < settle || sincePoll+restart > operatorPoll) {
		return nil
	}
	return &request{target: instance.ref, cause: "health checks pass"}
}

// remedy returns a request if what made o fail has been put right since.
func (f facts) remedy(o *object, fault *failure) *request {
	noKind := kindNotFound.FindStringSubmatch(fault.message)
	switch {
	case slices.ContainsFunc(o.secrets, func(ref report.Ref) bool { return slices.Contains(f.opts.Touched, ref) }) && f.history.failedBefore(o.ref):
		return &request{target: o.ref, cause: "input written"}
	case f.cluster.get(fault.needs) != nil:
		return &request{target: o.ref, cause: "input exists", occasion: fault.needs.String()}
	case noKind != nil && f.cluster.defines(noKind[2], noKind[1]):
		return &request{target: o.ref, cause: "CRD exists", occasion: noKind[0], delay: settle}
	}
	return nil
}
