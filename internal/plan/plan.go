// Package plan holds the changes that a command has decided on, and the one
// runner that makes them. Steps only add to a Plan; Run alone applies it, so a
// dry run, the JSON report and a re-run that writes nothing need no code in
// the steps.
package plan

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Change is a piece of work and the changes that it follows.
type Change struct {
	// Title names the work in progress output. Work without one is not shown.
	Title string
	// Writes is what Apply does. A Change that only waits has none.
	Writes []report.Change
	Apply  func(WriteContext) error
	// Cleanup, if set, is called when a run that has made the change ends, however
	// it ends. It returns what it wrote.
	Cleanup func(WriteContext) ([]report.Change, error)

	stage Stage
	after []*Change
	// abandoned is shared by the changes of an excused plan.
	abandoned *atomic.Bool
}

// Plan is a graph of changes, in the order in which the user reads them.
type Plan []*Change

// After makes every change of p follow every change of the earlier plans, and
// returns p.
func (p Plan) After(earlier ...Plan) Plan {
	for _, change := range p {
		change.after = append(change.after, slices.Concat(earlier...)...)
	}
	return p
}

// Sequence joins plans so that each follows all those before it.
func Sequence(plans ...Plan) Plan {
	var all Plan
	for _, next := range plans {
		all = append(all, next.After(all)...)
	}
	return all
}

// errExcused ends a change that has failed, without ending the run.
var errExcused = errors.New("excused")

// Excused lets the rest of the run go on if a change of p fails. The first
// failure goes to excuse, and no change of p starts after it. It returns p.
func (p Plan) Excused(excuse func(error)) Plan {
	failed := new(atomic.Bool)
	for _, change := range p {
		apply := change.Apply
		change.abandoned = failed
		change.Apply = func(ctx WriteContext) error {
			err := apply(ctx)
			if err == nil || ctx.Err() != nil {
				return err
			}
			if !failed.Swap(true) {
				excuse(err)
			}
			return errExcused
		}
	}
	return p
}

// Writes lists what applying the plan would do.
func (p Plan) Writes() []report.Change {
	writes := []report.Change{}
	for _, change := range p {
		writes = append(writes, change.Writes...)
	}
	return writes
}

// Run applies the plan, side by side where the order allows, and returns the
// changes that it completed. After a failure nothing new starts. Writes under
// way may finish, since half a write helps nobody; mere waits are cut short.
func (p Plan) Run(ctx WriteContext, events report.Sink) (Plan, error) {
	failed, fail := context.WithCancel(ctx)
	defer fail()

	finished := make(map[*Change]chan struct{}, len(p))
	for _, change := range p {
		finished[change] = make(chan struct{})
	}
	applied := make([]bool, len(p))
	errs := make([]error, len(p))

	var running sync.WaitGroup
	for i, change := range p {
		running.Go(func() {
			defer close(finished[change])
			for _, earlier := range change.after {
				<-finished[earlier]
			}
			if failed.Err() != nil || change.abandoned != nil && change.abandoned.Load() {
				return
			}
			scope := ctx
			if len(change.Writes) == 0 {
				scope = writeContext{failed}
			}
			err := change.run(scope, events)
			applied[i] = err == nil
			if err != nil && !errors.Is(err, errExcused) && (failed.Err() == nil || !errors.Is(err, context.Canceled)) {
				errs[i] = err
				fail()
			}
		})
	}
	running.Wait()

	var done Plan
	for i, change := range p {
		if applied[i] {
			done = append(done, change)
		}
	}
	err := errors.Join(errs...)
	if err == nil && len(done) < len(p) {
		err = ctx.Err()
	}
	return done, err
}

func (c *Change) run(ctx WriteContext, events report.Sink) error {
	if c.Title == "" {
		return c.Apply(ctx)
	}
	return events.Track(c.Title, func() (string, error) { return "", c.Apply(ctx) })
}
