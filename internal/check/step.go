package check

import (
	"math/big"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// step is a moment of the cold start. It comes once all its needs are met.
type step struct {
	// of is the object that takes the step. It is nil for a step made by anyOf.
	of    *object
	needs []*need

	// The rest belongs to the simulation.
	serves []*need
	unmet  int
	depth  int
	before big.Int
}

// need is something that a step cannot do without.
type need struct {
	step *step
	// from are the steps that meet it; any one will do.
	from []*step
	// perhaps are steps that cannot be read, and may meet it.
	perhaps []*step
	// doubt, if set, says why it is not sure to matter, or to be unmet.
	doubt string
	// present tells whether the cluster already has what is needed.
	present func() bool
	// fault is nil for the order that Flux itself imposes.
	*fault

	met, settled bool
	by           *step
}

// fault is what to say when a need is not met.
type fault struct {
	// rule applies when nothing meets the need, and loopRule, if set, when it
	// is met too late.
	rule, loopRule string
	// at is the object to mend, and field, if set, the part of its spec that
	// names the target.
	at    *object
	field string
	// claim says who needs what, as a clause that ends with the thing needed.
	claim  string
	target id
	// absence, if set, says why nothing meets the need, as a clause after the claim.
	absence string
	// fix is for a thing that nothing creates, loopFix for one that comes too late.
	fix, loopFix string
	// waits marks a need that Flux waits for; for any other, it fails and retries.
	waits bool
	// mild, if set, replaces warning as the severity of a doubtful finding.
	mild report.Severity
}

func (c *cluster) newStep(of *object) *step {
	s := &step{of: of}
	c.steps = append(c.steps, s)
	return s
}

// follow makes s wait for any one of the steps.
func (s *step) follow(steps ...*step) { s.need(&need{from: steps}) }

func (s *step) need(n *need) {
	n.step = s
	s.needs = append(s.needs, n)
}

// anyOf stands for many steps with one, so that the graph stays linear.
func (c *cluster) anyOf(steps []*step) []*step {
	if len(steps) < 2 {
		return steps
	}
	hub := c.newStep(nil)
	hub.follow(steps...)
	return []*step{hub}
}

// aside is a step of o that nothing waits for.
func (c *cluster) aside(o *object) *step {
	s := c.newStep(o)
	s.follow(c.creators(o.id)...)
	return s
}

// subject is the Kustomization or HelmRelease that fails when s does.
func (s *step) subject() report.Ref {
	if s.of.is(kustomization) || s.of.is(helmRelease) {
		return s.of.id.ref()
	}
	if s.of.Release != nil {
		return s.of.Release.Ref()
	}
	if by := s.of.by; by != nil && by.kustomization != nil && by.kustomization.Spec.Wait && (s == s.of.start || s == s.of.ready) {
		return by.id.ref()
	}
	return report.Ref{}
}
