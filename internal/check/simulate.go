package check

import (
	"slices"
)

// simulate plays the cold start twice. With hope, all that cannot be read is
// taken to help, so whatever is stuck is certain. Without it, what gets stuck
// is only likely. A need that was reported counts as met from then on, so that
// one fault gives one finding and hides no other.
func (c *cluster) simulate() {
	c.spreadDoubt()
	c.play(true)
	for _, n := range c.needs() {
		if len(n.from) == 0 && !n.settled {
			c.reportAbsent(n, len(n.perhaps) == 0 && n.doubt == "")
		}
	}
	c.reportUnordered(c.play(false))
}

func (c *cluster) needs() []*need {
	var needs []*need
	for _, s := range c.steps {
		needs = append(needs, s.needs...)
	}
	return needs
}

// spreadDoubt marks the needs of each step that comes after a Kustomization
// whose objects are not all known, if it could plausibly meet them.
func (c *cluster) spreadDoubt() {
	next := map[*step][]*step{}
	for _, n := range c.needs() {
		if n.gate() {
			next[n.from[0]] = append(next[n.from[0]], n.step)
		}
	}
	for _, a := range c.unread {
		seen := map[*step]bool{a.applied: true}
		for queue := []*step{a.applied}; len(queue) > 0; queue = queue[1:] {
			for _, n := range queue[0].needs {
				a.excuse(n)
			}
			for _, later := range next[queue[0]] {
				if !seen[later] {
					seen[later], queue = true, append(queue, later)
				}
			}
		}
	}
}

// excuse lays doubt on a need that comes after a, if a's unread part may meet it.
func (a *applier) excuse(n *need) {
	if n.fault == nil {
		return
	}
	known := len(n.from) > 0
	named := a.names(n.target) && !known
	if n.doubt != "" && !named || known && n.waits || !a.allows(n.target, known) && (known || !a.broken) {
		return
	}
	n.doubt = "it may come from " + a.String() + ", whose objects are not all known"
	if named {
		n.mild = note // the author has put it first
	}
}

// gate says that Flux holds the step back until one particular other is done.
func (n *need) gate() bool { return len(n.from) == 1 && (n.fault == nil || n.waits) }

// game is one run of the simulation.
type game struct {
	hope bool
	// done lists the steps as they come; those from next on are yet to serve.
	done []*step
	next int
}

func (g *game) providers(n *need) []*step {
	if g.hope && len(n.perhaps) > 0 {
		return slices.Concat(n.from, n.perhaps)
	}
	return n.from
}

func (g *game) meet(n *need, by *step) {
	if n.met {
		return
	}
	n.met, n.by = true, by
	if n.step.unmet--; n.step.unmet == 0 {
		g.done = append(g.done, n.step)
	}
}

func (g *game) advance() {
	for ; g.next < len(g.done); g.next++ {
		for _, n := range g.done[g.next].serves {
			g.meet(n, g.done[g.next])
		}
	}
}

// play takes every step, reports each loop on the way, and returns the order.
func (c *cluster) play(hope bool) []*step {
	g := &game{hope: hope}
	for _, s := range c.steps {
		s.serves, s.depth = nil, 0
		if s.unmet = len(s.needs); s.unmet == 0 {
			g.done = append(g.done, s)
		}
	}
	needs := c.needs()
	for _, n := range needs {
		n.met = false
		providers := g.providers(n)
		if n.settled || len(providers) == 0 || hope && n.doubt != "" {
			g.meet(n, nil)
			continue
		}
		for _, provider := range providers {
			provider.serves = append(provider.serves, n)
		}
	}
	g.advance()
	for _, n := range needs {
		if !n.met && n.fault != nil && (!n.waits || len(n.from) == 0) && n.present() {
			n.settled = true
			g.meet(n, nil)
			g.advance()
		}
	}
	for _, s := range c.steps {
		c.untangle(g, s)
	}
	return g.done
}

// untangle follows unmet needs back from s. Each has only stuck providers, so
// the trail must meet itself. It reports that loop, opens it, and goes on from
// there, until s is done.
func (c *cluster) untangle(g *game, s *step) {
	var trail []*need // trail[i].step.depth is i+1
	for s.unmet > 0 || len(trail) > 0 {
		if s.unmet > 0 && s.depth == 0 {
			n := s.needs[slices.IndexFunc(s.needs, func(n *need) bool { return !n.met })]
			trail = append(trail, n)
			s.depth = len(trail)
			s = g.providers(n)[0]
			continue
		}
		keep := len(trail) - 1
		if s.unmet > 0 {
			keep = s.depth - 1
			loop := trail[keep:]
			culprit := weakest(loop)
			c.reportLoop(slices.Concat(loop[culprit:], loop[:culprit]), g.hope)
			g.meet(loop[culprit], nil)
			g.advance()
			// A need further up may have been met by another provider.
			if i := slices.IndexFunc(trail, func(n *need) bool { return n.met }); i < keep {
				keep = i
			}
		}
		s = trail[keep].step
		for _, n := range trail[keep:] {
			n.step.depth = 0
		}
		trail = trail[:keep]
	}
}

// weakest picks the need to blame: the one that a running cluster would hide,
// rather than an order that the author asked for.
func weakest(loop []*need) int {
	rank := func(n *need) int {
		switch {
		case n.fault == nil:
			return 0
		case n.doubt != "":
			return 6
		case len(n.from) == 0:
			return 5
		case !n.waits:
			return 4
		case n.rule == RuleMissingSource:
			return 3
		case n.rule == RuleMissingDependency:
			return 2
		default:
			return 1
		}
	}
	culprit := 0
	for i, n := range loop {
		if rank(n) > rank(loop[culprit]) {
			culprit = i
		}
	}
	return culprit
}
