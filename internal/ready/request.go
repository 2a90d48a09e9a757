package ready

import (
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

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
