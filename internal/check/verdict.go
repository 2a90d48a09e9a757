package check

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// draft starts the finding for an unmet need.
func (c *cluster) draft(n *need, certain bool) draft {
	d := draft{
		rule: n.rule, severity: failure, fix: n.fix, stops: n.step,
		at: n.at.Object,
	}
	if n.field != "" {
		d.line = lineOf(n.at.Object, n.target.name, n.field)
	}
	if !certain {
		d.severity = cmp.Or(n.mild, warning)
	}
	return d
}

// reportAbsent reports a need that nothing in git is known to meet.
func (c *cluster) reportAbsent(n *need, certain bool) {
	n.settled = true
	if n.present() {
		return
	}
	c.lacking = append(c.lacking, n)
	d := c.draft(n, certain)
	d.topic = n.target.Group + " " + n.target.String()
	d.message = n.claim + ", " + cmp.Or(n.absence, "which nothing in git creates")
	if certain && n.loopRule == RuleCRDOrder && len(n.perhaps) > 0 && n.absence == "" {
		d.message += " in time: any chart that could bring it comes later"
		d.fix += "; if one of the tree's charts brings it, " + n.loopFix
	}
	d.message += suggestion(c, n)
	if !certain {
		d.message += " (" + cmp.Or(n.doubt, n.suspect()) + ")"
	}
	c.report(d)
}

// suspect names what met the need when there was hope.
func (n *need) suspect() string {
	s := n.by
	for s != nil && s.of == nil {
		s = s.needs[0].by
	}
	if s == nil {
		return "it may come from something that cannot be read"
	}
	return "it may come from something that cannot be read, such as " + s.of.String()
}

// reportLoop blames the first need of a loop in which each waits for the next.
func (c *cluster) reportLoop(loop []*need, certain bool) {
	n := loop[0]
	if len(n.from) == 0 {
		c.reportAbsent(n, certain)
		return
	}
	n.settled = true
	var members []string
	for _, link := range loop {
		if link.step.of != nil {
			members = append(members, link.step.of.String())
		}
	}
	members = slices.Compact(append(members, members[0]))

	d := c.draft(n, certain)
	d.rule, d.fix = cmp.Or(n.loopRule, n.rule), n.loopFix
	d.message = n.claim + ", " + lateness(n, members)
	d.topic = n.step.of.String() + " and " + fmt.Sprint(n.from[0].of)
	if provider := n.from[0].of; d.rule == RuleCRDOrder && provider != nil && provider.by == c.root && n.step == c.root.applied {
		d.fix = fmt.Sprintf("move %s into a Kustomization with wait: true, and this object into a second one that depends on it; keep both folders outside %s", provider, c.tree.Path)
	}
	if !certain {
		d.message += " (" + cmp.Or(n.doubt, "unless something that cannot be read provides it first") + ")"
	}
	c.report(d)
}

func lateness(n *need, members []string) string {
	provider := n.from[0].of
	switch {
	case len(members) == 1 && n.waits:
		return "and so waits for itself"
	case len(members) == 1:
		return "which only it creates, and too late"
	case !n.waits && provider != nil && provider.by != nil && provider.by.object == n.step.of && provider.is(helmRelease):
		return fmt.Sprintf("which comes with %s; %s applies both at once, so neither is ever applied", provider, n.step.of)
	}
	const ends = 4
	if len(members) > 3*ends {
		gap := fmt.Sprintf("%d more", len(members)-2*ends)
		members = slices.Concat(members[:ends], []string{gap}, members[len(members)-ends:])
	}
	return "and each of these waits for the next: " + strings.Join(members, " → ")
}

// reportUnordered reports what a Kustomization gets in the end, but maybe only
// after it has failed once. It then waits out its retry interval.
func (c *cluster) reportUnordered(order []*step) {
	racing := func(n *need) bool {
		return n.fault != nil && !n.waits && !n.settled && n.doubt == "" && n.step.of.is(kustomization)
	}
	bits := map[*step]int{}
	for _, n := range c.needs() {
		if !racing(n) {
			continue
		}
		for _, provider := range n.from {
			if _, ok := bits[provider]; !ok {
				bits[provider] = len(bits)
			}
		}
	}
	for _, s := range order {
		after := func(earlier *step) { s.before.Or(&s.before, &earlier.before) }
		for _, n := range s.needs {
			if n.gate() && !n.settled {
				after(n.from[0])
			}
		}
		for _, n := range s.needs {
			if !racing(n) || anyBefore(&s.before, n.from, bits) {
				continue
			}
			if !n.present() {
				c.reportRace(n)
			}
			after(n.by)
		}
		if bit, ok := bits[s]; ok {
			s.before.SetBit(&s.before, bit, 1)
		}
	}
}

func anyBefore(before *big.Int, steps []*step, bits map[*step]int) bool {
	return slices.ContainsFunc(steps, func(s *step) bool { return before.Bit(bits[s]) == 1 })
}

func (c *cluster) reportRace(n *need) {
	provider, user := n.by.of, n.step.of
	d := c.draft(n, false)
	d.stops = nil // it mends by itself
	d.rule, d.topic = cmp.Or(n.loopRule, n.rule), "race with "+provider.String()
	retry := cmp.Or(user.spec().Text("retryInterval"), user.spec().Text("interval"))
	d.message = fmt.Sprintf("%s, which comes with %s; %s does not wait for that, so it may fail first and retry only after %s",
		n.claim, provider, user, retry)
	switch {
	case provider.is(kustomization) || provider.by == nil:
		d.fix = "add " + provider.String() + " to its dependsOn"
	case user.descendsFrom(provider.by.object):
		// A parent that waited for its release would also wait for this child.
		d.fix = "move " + provider.String() + " into a Kustomization of its own with wait: true, and let " + user.String() + " depend on that"
	default:
		d.fix = "let it depend on " + provider.by.String() + ", and give that one wait: true"
	}
	c.report(d)
}

func (o *object) descendsFrom(ancestor *object) bool {
	return o.by != nil && (o.by.object == ancestor || o.by.descendsFrom(ancestor))
}
