package plan

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func write(name string, apply func(WriteContext) error) Plan {
	return Plan{{Title: name, Writes: []report.Change{{Verb: report.Create, Ref: report.Ref{Name: name}}}, Apply: apply}}
}

func TestRunKeepsTheOrderOfRandomGraphs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var all Plan
		applied := make([]atomic.Bool, 12)
		for i := range applied {
			earlier := random.Perm(i)[:random.IntN(i+1)]
			next := write(strconv.Itoa(i), func(WriteContext) error {
				for _, j := range earlier {
					if !applied[j].Load() {
						t.Errorf("change %d ran before %d", i, j)
					}
				}
				applied[i].Store(true)
				return nil
			})
			for _, j := range earlier {
				next.After(all[j : j+1])
			}
			all = append(all, next...)
		}
		if done, err := all.Run(AllowWrites(t.Context()), nil); err != nil || len(done) != len(all) {
			t.Fatalf("applied %d of %d: %v", len(done), len(all), err)
		}
	}
}

func TestAFailureEndsWaitsAndFollowersButNotWritesUnderWay(t *testing.T) {
	broken := errors.New("broken")
	writing, waiting, waitEnded := make(chan struct{}), make(chan struct{}), make(chan struct{})

	slow := write("slow", func(ctx WriteContext) error {
		close(writing)
		<-waitEnded
		return ctx.Err()
	})
	wait := Plan{{Title: "wait", Apply: func(ctx WriteContext) error {
		close(waiting)
		<-ctx.Done()
		close(waitEnded)
		return ctx.Err()
	}}}
	failing := write("failing", func(WriteContext) error {
		<-writing
		<-waiting
		return broken
	})
	follower := write("follower", func(WriteContext) error {
		t.Error("a change ran after the one that it follows had failed")
		return nil
	})

	done, err := append(Sequence(failing, nil, follower), slow[0], wait[0]).Run(AllowWrites(t.Context()), nil)
	if !errors.Is(err, broken) || errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want only the failure", err)
	}
	if writes := done.Writes(); len(writes) != 1 || writes[0].Name != "slow" {
		t.Errorf("completed %v, want the slow write", writes)
	}
}

func TestRunReportsCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	first := write("first", func(WriteContext) error { cancel(); return nil })
	done, err := Sequence(first, write("second", nil)).Run(AllowWrites(ctx), nil)
	if !errors.Is(err, context.Canceled) || len(done) != 1 {
		t.Errorf("completed %d with %v, want 1 and a cancellation", len(done), err)
	}
}

func succeed(WriteContext) error { return nil }

func TestAnExcusedFailureEndsOnlyItsOwnPlan(t *testing.T) {
	broken := errors.New("broken")
	var excused []error
	aside := Sequence(write("first", succeed), write("second", func(WriteContext) error { return broken }), write("third", succeed)).
		Excused(func(err error) { excused = append(excused, err) })
	done, err := Sequence(aside, write("rest", succeed)).Run(AllowWrites(t.Context()), nil)
	if err != nil || len(done) != 2 || done[0].Title != "first" || done[1].Title != "rest" || len(excused) != 1 || !errors.Is(excused[0], broken) {
		t.Errorf("did %v, excused %v: %v", done.Writes(), excused, err)
	}
}

func TestOrderedRunsStageAfterStageAndLeavesOutTheRest(t *testing.T) {
	var order []string
	note := func(name string) Plan {
		return write(name, func(WriteContext) error { order = append(order, name); return nil })
	}
	all := slices.Concat(note("flux").In(Flux), note("groundwork"), note("advice").In(Advice), note("push").In(Push))
	if _, err := all.Ordered(Push, Groundwork, Flux).Run(AllowWrites(t.Context()), nil); err != nil || !slices.Equal(order, []string{"push", "groundwork", "flux"}) {
		t.Errorf("ran %v: %v", order, err)
	}
}
