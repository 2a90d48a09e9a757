package ready

import (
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
