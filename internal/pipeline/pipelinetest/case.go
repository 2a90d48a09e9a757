package pipelinetest

import (
	"cmp"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Case is a row of a table: a World, and what the steps must make of it.
type Case struct {
	World World
	// Given, if set, arranges what the World cannot say, such as options.
	Given func(*testing.T, *Scene)

	// Refusal has words of the error, whose exit status is Code, or else report.Refused.
	Refusal []string
	Code    report.Code
	// Writes are all those of a run that is not refused.
	Writes []string
	// Says has words of the Outcome's Text.
	Says []string
	// Then, if set, asserts the rest.
	Then func(*testing.T, *Scene, *Outcome)
}

// Check runs the steps in the Case's World. What has succeeded, and was no dry
// run, is run again and must then write nothing.
func (c Case) Check(t *testing.T, steps func(*Scene) []pipeline.Step) {
	t.Helper()
	s := c.World.Start(t)
	if c.Given != nil {
		c.Given(t, s)
	}
	run := func() *Outcome { return s.RunEach(func() []pipeline.Step { return steps(s) }) }
	outcome := run().Said(c.Says...)
	if len(c.Refusal) > 0 {
		outcome.Refused(cmp.Or(c.Code, report.Refused), c.Refusal...)
	} else if outcome.Wrote(c.Writes...); s.DryRun || len(c.Writes) == 0 {
		outcome.Untouched()
	} else {
		run().WroteNothing()
	}
	if c.Then != nil {
		c.Then(t, s, outcome)
	}
}

// Cases is a table, by the name of each row.
type Cases map[string]Case

// Check runs each row as a subtest.
func (cases Cases) Check(t *testing.T, steps func(*Scene) []pipeline.Step) {
	t.Helper()
	for name, each := range cases {
		t.Run(name, func(t *testing.T) { each.Check(t, steps) })
	}
}
