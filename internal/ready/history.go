package ready

import (
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// history is what one Wait has seen and asked for so far.
type history struct {
	// first holds each object as it was first seen, and when.
	first map[report.Ref]sighting
	// wanted is since when each request has been worthwhile without a break.
	wanted map[request]time.Time
	sent   map[request]bool
	// tally counts the requests sent for each target and cause.
	tally map[request]int
	// replaced is the annotation that the latest request to an object overwrote.
	replaced map[report.Ref]string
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

func newHistory() *history {
	return &history{
		first: map[report.Ref]sighting{}, sent: map[request]bool{}, tally: map[request]int{},
		replaced: map[report.Ref]string{}, failing: map[report.Ref]time.Time{}, arrived: map[report.Ref]bool{},
	}
}

func (r request) identity() request {
	r.delay = 0
	return r
}

func (r request) class() request { return request{target: r.target, cause: r.cause} }

func (h *history) firstSeen(ref report.Ref) sighting { return h.first[ref] }

// failedBefore reports whether an object's trouble is older than this Wait.
func (h *history) failedBefore(ref report.Ref) bool {
	first, seen := h.first[ref]
	return !seen || first.state != unseen
}

// pending reports whether o's controller has yet to answer a request of ours.
func (h *history) pending(o *object) bool {
	replaced, asked := h.replaced[o.ref]
	return asked && (o.requested == replaced || o.handled != o.requested)
}

func (h *history) answered(r *request, o *object) bool {
	return h.sent[r.identity()] && !h.pending(o)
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
	for _, o := range v.snapshot.Objects {
		if _, seen := h.first[o.Ref]; !seen && c.get(o.Ref) != nil {
			h.first[o.Ref] = sighting{state: c.get(o.Ref).state, at: now}
		}
		_, failing := h.failing[o.Ref]
		switch {
		case o.Health == report.Failing && !failing:
			h.failing[o.Ref] = now
		case o.Ready && !h.arrived[o.Ref]:
			h.arrived[o.Ref], h.advanced = true, now
		}
		if o.Ready {
			delete(h.failing, o.Ref)
		}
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
		h.sent[id], h.replaced[r.target] = true, target.requested
		h.tally[r.class()]++
		due = append(due, r)
	}
	h.wanted = wanted
	return due
}
