// Package pipeline is the one run that every writing command takes. A command
// is a list of Steps. Run has each of them edit the draft of git, and then plan;
// it checks the tree, takes the Lease and applies the plans. If someone else
// has pushed meanwhile, it starts again.
package pipeline

import (
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
)

// A Step is one feature's part in a run. A refusal does not end the run at
// once, so that all problems are reported together and a dry run has its plan.
type Step interface {
	// Edit decides what git should say. It sees the edits of the steps before it.
	Edit(ctx context.Context, view View, draft *draft.Draft) error
	// Plan decides what must be done to get there. All steps plan side by side,
	// after the last edit.
	Plan(ctx context.Context, view View) (plan.Plan, error)
}

// Funcs is a Step that needs both git and the cluster. Either function may be nil.
type Funcs struct {
	Edits func(context.Context, Editor) error
	Plans func(context.Context, *Snapshot) (plan.Plan, error)
}

// Edit calls f.Edits.
func (f Funcs) Edit(ctx context.Context, view View, draft *draft.Draft) error {
	s, err := Open(view)
	if err != nil || f.Edits == nil {
		return err
	}
	return f.Edits(ctx, Editor{s, draft})
}

// Plan calls f.Plans.
func (f Funcs) Plan(ctx context.Context, view View) (plan.Plan, error) {
	s, err := Open(view)
	if err != nil || f.Plans == nil {
		return nil, err
	}
	return f.Plans(ctx, s)
}

// Guard is a Step that can only refuse, judging by the edits before it.
func Guard(check func(context.Context, *Snapshot) error) Step {
	return Funcs{Edits: func(ctx context.Context, e Editor) error { return check(ctx, e.Snapshot) }}
}

// StopIfRefused ends the run if a step before it has refused. It stands before
// steps that make no sense then.
var StopIfRefused Step = stopIfRefused{}

type stopIfRefused struct{}

func (stopIfRefused) Edit(context.Context, View, *draft.Draft) error { return nil }
func (stopIfRefused) Plan(context.Context, View) (plan.Plan, error)  { return nil, nil }

// ErrStale is for a Change to return when what it was planned from no longer
// holds. The run then looks and plans again.
var ErrStale = errors.New("the repository, the cluster or the key file has changed")
