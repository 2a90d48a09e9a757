package ready

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// breakCycles turns one member of each ring of waiting objects into its cause.
func (j *judgement) breakCycles() {
	done := map[*node]bool{}
	var path []*node
	var visit func(*node)
	visit = func(n *node) {
		if start := slices.Index(path, n); start >= 0 {
			n.standing = failing(cycle(path[start:]))
			return
		}
		if done[n] {
			return
		}
		done[n], path = true, append(path, n)
		for _, blocker := range n.blockers {
			visit(j.nodes[blocker])
		}
		path = path[:len(path)-1]
	}
	for _, n := range j.order {
		visit(n)
	}
}

func cycle(ring []*node) *failure {
	names := sets.Map(ring, func(n *node) string { return n.ref.String() })
	return &failure{
		message: "it waits for itself, in a cycle: " + strings.Join(append(names, names[0]), " → "),
		hint:    "remove one dependsOn of the cycle; if a parent waits for a child that depends on it, remove the parent's wait or health check",
	}
}

// describe fills the Snapshot in.
func (j *judgement) describe() {
	j.snapshot = emptySnapshot()
	j.snapshot.AppliedCommit, j.snapshot.Head = j.facts.appliedCommit(), j.opts.Revision
	j.snapshot.OrphanedClaims = j.cluster.orphanedClaims()
	waiters := map[report.Ref][]report.Ref{}
	var causes []*node
	j.walk(func(n *node) {
		listed := report.Object{Ref: n.ref, Ready: n.health == report.Healthy, Message: n.message, Health: n.health, Held: n.held}
		if n.parent != nil {
			listed.Parent = n.parent.ref
		}
		if o := j.cluster.get(n.ref); o != nil {
			listed.Since = cmp.Or(o.since, o.created)
		}
		j.snapshot.Objects = append(j.snapshot.Objects, listed)
		j.snapshot.Warnings = append(j.snapshot.Warnings, n.warnings...)
		for _, blocker := range n.blockers {
			waiters[blocker] = append(waiters[blocker], n.ref)
		}
		if n.health == report.Failing || n.health == report.Progressing {
			causes = append(causes, n)
		}
	})
	j.snapshot.Ready = j.cluster.hasFlux() && !slices.ContainsFunc(j.order, func(n *node) bool {
		return n.health != report.Healthy && n.health != report.Suspended
	})

	waiting := map[*node]int{}
	for _, n := range causes {
		waiting[n] = reach(waiters, n.ref)
	}
	slices.SortStableFunc(causes, func(a, b *node) int { return cmp.Or(a.weight()-b.weight(), waiting[b]-waiting[a]) })
	for _, n := range causes {
		j.snapshot.Causes = append(j.snapshot.Causes, j.cause(n, waiting[n]))
		for _, f := range n.more {
			j.snapshot.Causes = append(j.snapshot.Causes, j.cause(&node{ref: n.ref, standing: failing(f)}, 0))
		}
	}
}

// weight orders causes, the lowest first. What is absent comes after what is
// broken, since that may be what should have brought it.
func (n *node) weight() int {
	switch {
	case n.failure == nil:
		return 3
	case n.ref.Kind == kindDeployment || n.ref.Kind == kindInstance:
		return 0
	case !n.failure.absence:
		return 1
	default:
		return 2
	}
}

// reach counts the objects that wait for ref, directly or not.
func reach(waiters map[report.Ref][]report.Ref, ref report.Ref) int {
	seen := map[report.Ref]bool{ref: true}
	for queue := []report.Ref{ref}; len(queue) > 0; queue = queue[1:] {
		for _, waiter := range waiters[queue[0]] {
			if !seen[waiter] {
				seen[waiter], queue = true, append(queue, waiter)
			}
		}
	}
	return len(seen) - 1
}

func (j *judgement) cause(n *node, waiting int) report.Cause {
	cause := report.Cause{Ref: n.ref, Message: n.message, Health: n.health, Waiting: waiting}
	if n.failure != nil {
		cause.Hint, cause.Details = n.failure.hint, slices.Clone(n.failure.details)
	}
	// The user wrote the HelmRelease, and may never have heard of its HelmChart.
	if n.parent != nil {
		if release := j.cluster.get(n.parent.ref); release != nil && release.ownsChart && release.source == n.ref {
			cause.Ref, cause.Waiting = release.ref, max(waiting-1, 0)
			cause.Details = append(cause.Details, "reported by "+n.ref.String())
		}
	}
	if reason, ok := j.facts.predicted(cause.Ref); ok {
		cause.Details = append(cause.Details, "check: "+reason)
	}
	if j.opts.Locate != nil {
		cause.File = j.opts.Locate(cause.Ref)
	}
	if n.health == report.Failing {
		cause.Folder, cause.LastGoodCommit = j.origin(n)
	}
	return cause
}

// origin tells where in the branch a node comes from, and at which commit that last worked.
func (j *judgement) origin(n *node) (folder, lastGood string) {
	for ; n != nil && n.ref.Kind != kindKustomization; n = n.parent {
		if n.ref.Kind == kindGit { // No commit breaks the way to the git host.
			return "", ""
		}
	}
	if n == nil || j.cluster.get(n.ref) == nil {
		return "", ""
	}
	applier := j.cluster.get(n.ref)
	if source := j.cluster.get(applier.source); source == nil || j.rootSource == nil || source.origin == "" || source.origin != j.rootSource.origin {
		return "", ""
	}
	if applier.built != applier.attempted {
		lastGood = digest(applier.built)
	}
	return applier.folder, lastGood
}

// orphanedClaims lists the PersistentVolumeClaims that Flux applied and then,
// when they left git, did not prune.
func (c cluster) orphanedClaims() []report.Ref {
	inGit := map[report.Ref]bool{}
	for _, k := range verdictKinds {
		for _, o := range c[k.name] {
			for _, claim := range o.claims {
				inGit[claim] = true
			}
		}
	}
	orphans := []report.Ref{}
	for _, claim := range c.sorted(kindClaim) {
		// An inventory lags behind the labels until an apply has succeeded.
		applier := c.get(claim.owner)
		complete := applier == nil || applier.hasInventory && (applier.state == succeeded || applier.checking || applier.suspended)
		if claim.owner != none && !claim.derived && !inGit[claim.ref] && complete {
			orphans = append(orphans, claim.ref)
		}
	}
	return orphans
}
