package ready

import (
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// verdict is what follows from one state of the cluster.
type verdict struct {
	snapshot report.Snapshot
	requests []request
	// hopeless says that waiting longer will not help.
	hopeless bool
	// fetched is a revision that the source has freshly fetched in place of the head.
	fetched string
}

// scene is the state of the cluster that one call of judge looks at.
type scene struct {
	cluster cluster
	opts    Options
	history *history // read only
	now     time.Time

	// owned lists objects by their owner.
	owned          map[report.Ref][]*object
	instance, root report.Ref
	rootSource     *object
	namespace      string // of the controllers
	// whole are the objects that count with all below them although the Scope is
	// not Tree, and needed those that hold another up.
	whole, needed map[report.Ref]bool
}

// facts answers questions about a scene.
type facts struct{ *scene }

// assessor says where one object stands.
type assessor struct {
	*scene
	facts facts
	// fetched points to the verdict's.
	fetched *string
}

// judgement grows the tree of what is waited for, and draws the verdict from it.
type judgement struct {
	*scene
	verdict
	facts    facts
	assessor assessor
	nodes    map[report.Ref]*node
	order    []*node
}

// judge changes none of its arguments, and does no I/O.
func judge(c cluster, opts Options, h *history, now time.Time) verdict {
	s := &scene{cluster: c, opts: opts, history: h, now: now,
		owned: map[report.Ref][]*object{}, whole: map[report.Ref]bool{}, needed: map[report.Ref]bool{}}
	j := &judgement{scene: s, facts: facts{s}, nodes: map[report.Ref]*node{}}
	j.assessor = assessor{s, j.facts, &j.fetched}
	for _, k := range kinds {
		for _, o := range c[k.name] {
			if o.owner != none {
				j.owned[o.owner] = append(j.owned[o.owner], o)
			}
		}
	}
	for _, objects := range j.owned {
		slices.SortFunc(objects, func(a, b *object) int { return compareRefs(a.ref, b.ref) })
	}
	j.findRoots()
	j.growTree()
	j.breakCycles()
	j.spreadHolds()
	j.decide()
	j.describe()
	return j.verdict
}

// decide gathers the requests, and gives up once nothing moves and every
// failure is final.
func (j *judgement) decide() {
	var failures []*node
	for _, n := range j.order {
		if n.request != nil {
			j.requests = append(j.requests, *n.request)
		}
		if n.health == report.Failing {
			failures = append(failures, n)
		}
	}
	if j.facts.instanceIsBroken() {
		j.hopeless = true
		return
	}
	if len(failures) == 0 || slices.ContainsFunc(j.order, j.moving) {
		return
	}
	j.hopeless = !slices.ContainsFunc(j.order, func(n *node) bool { return n.health == report.Progressing })
	for _, n := range failures {
		final, retry := j.final(n)
		if retry != nil {
			j.requests = append(j.requests, *retry)
		}
		j.hopeless = j.hopeless && final
	}
}

// moving reports whether n is making progress, as opposed to trying again.
func (j *judgement) moving(n *node) bool {
	_, failedBefore := j.history.failing[n.ref]
	return n.health == report.Progressing && !failedBefore
}

// instanceIsBroken holds unless a commit that is on its way may mend the instance.
func (f facts) instanceIsBroken() bool {
	instance := f.cluster.get(f.instance)
	if instance == nil || instance.state != stalled || instance.suspended {
		return false
	}
	return f.cluster.get(f.root) == nil || instance.owner == none
}

// final reports whether n's failure is here to stay, or else which request
// would show that.
func (j *judgement) final(n *node) (bool, *request) {
	o, still := j.cluster.get(n.ref), j.history.still(n.ref, j.now)
	if still < settle || o != nil && j.history.pending(o) {
		return false, nil
	}
	if n.request != nil && !j.history.answered(n.request, j.cluster.get(n.request.target)) {
		return false, nil
	}
	helpComing := n.failure.patience > 0 && j.facts.podsStarting()
	if _, predicted := j.facts.predicted(n.ref); predicted && !helpComing {
		return true, nil
	}
	patienceOver := still >= n.failure.patience && !helpComing
	if n.retry == nil {
		return patienceOver, nil
	}
	// Whatever has turned ready since the last try may be what was lacking.
	retry := *n.retry
	retry.occasion = fmt.Sprint(len(j.history.arrived))
	if patienceOver && n.failure.patience > 0 && o.state != stalled {
		retry.cause = "last try"
	}
	if !j.history.answered(&retry, o) {
		return false, &retry
	}
	return patienceOver, nil
}

func (f facts) predicted(ref report.Ref) (string, bool) {
	if f.opts.Predicted == nil {
		return "", false
	}
	return f.opts.Predicted(ref)
}
