package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// DefaultTimeout leaves a Raspberry Pi the time to pull its images.
const DefaultTimeout = 15 * time.Minute

// RunOptions are common to the commands that write.
type RunOptions struct {
	// DryRun plans, and writes nothing.
	DryRun bool
	// Timeout bounds the whole command. Zero means DefaultTimeout.
	Timeout time.Duration
	// Events receives progress, from several goroutines at once. It may be nil.
	Events func(Event)
}

func (o RunOptions) timeout() time.Duration { return cmp.Or(o.Timeout, DefaultTimeout) }

// Result is what a command that writes has done, also when it failed.
type Result struct {
	// Changes are those that were made or, in a dry run, planned.
	Changes []Change `json:"changes"`
	// Commit is the last one that was pushed, if any.
	Commit string `json:"commit"`
	// Ready says that what was waited for is healthy.
	Ready bool `json:"ready"`
	// AppliedCommit is the one that the root Kustomization was last seen to have applied.
	AppliedCommit string `json:"appliedCommit"`
	// WasBehind says that the cluster did not run the branch's head when the command began.
	WasBehind bool `json:"wasBehind"`
	// Warnings are the optional workloads that are down.
	Warnings []report.Cause `json:"warnings,omitempty"`
	// Rehearsal is what a rehearsal proved. Other runs have none.
	Rehearsal *Rehearsal `json:"rehearsal,omitempty"`
	// Recovery is set by Up once everything is written. A rehearsal has none.
	Recovery *Recovery `json:"recovery,omitempty"`
}

// run applies the plans of one command, and keeps its Result.
type run struct {
	RunOptions
	result  Result
	unlock  func()
	confirm func(ctx context.Context, cluster string, changes []Change) error
	// rehearses lets the command write to a rehearsal's cluster.
	rehearses bool
	// variables returns the secret values that an error may quote. It may be nil.
	variables func() []string
}

func newRun(opts RunOptions) *run {
	return &run{RunOptions: opts, result: Result{Changes: []Change{}}}
}

// apply carries out a plan, unless this is a dry run or planning met refusals.
func (r *run) apply(ctx context.Context, cluster *kube.Client, changes plan.Plan, refusals error) error {
	if !r.rehearses {
		if err := refusalOfMarked(ctx, cluster); err != nil {
			return err
		}
	}
	if r.DryRun {
		r.result.Changes = append(r.result.Changes, changes.Writes()...)
		return refusals
	}
	if refusals != nil {
		return refusals
	}
	if writes := changes.Writes(); len(writes) > 0 {
		if err := r.prepare(ctx, cluster, writes); err != nil {
			return err
		}
	} else if r.unlock == nil {
		cluster.SweepLock(ctx)
	}
	done, err := changes.Run(ctx, r.Events)
	r.result.Changes = append(r.result.Changes, done.Writes()...)
	return err
}

// prepare gets the user's consent, and only then the Lease, which is a write too.
func (r *run) prepare(ctx context.Context, cluster *kube.Client, writes []Change) (err error) {
	if r.confirm != nil {
		err = r.confirm(ctx, fmt.Sprintf("%s (context %q)", cluster.Server(), cluster.Context()), writes)
	}
	if err == nil && r.unlock == nil {
		r.unlock, err = cluster.Lock(ctx)
	}
	return err
}

// release lets another command write.
func (r *run) release() {
	if r.unlock != nil {
		r.unlock()
		r.unlock = nil
	}
}

// finish keeps the exit status honest: bad input and refusals promise that
// nothing was written, and running out of time has to say so.
func (r *run) finish(ctx context.Context, err error) (Result, error) {
	r.release()
	written := !r.DryRun && slices.ContainsFunc(r.result.Changes, func(c Change) bool { return c.Kind != kindAgeKey })

	var hidden mask.Mask
	if err != nil && r.variables != nil {
		hidden = mask.Of(r.variables()...)
	}
	var errs []error
	for _, problem := range report.Split(err) {
		switch {
		case problem.Code == report.NotReady:
		case ctx.Err() != nil && errors.Is(problem, context.Canceled):
			return r.result, report.Errorf(report.Failed, "interrupted").WithHint("run the command again: it carries on where it stopped")
		case ctx.Err() != nil && errors.Is(problem, context.DeadlineExceeded):
			problem = r.outOfTime(problem)
		case written:
			problem.Code = report.Failed
		}
		if problem.Code == report.Failed && problem.Hint == "" {
			problem.Hint = "it is safe to run the command again"
		}
		errs = append(errs, problem.Reword(hidden.Text))
	}
	return r.result, errors.Join(errs...)
}

func (r *run) outOfTime(problem *report.Error) *report.Error {
	if problem.Hint != "" {
		return problem
	}
	return report.Errorf(report.Failed, "the time limit of %s ran out before everything was written", r.timeout()).
		WithDetails(problem.Error()).
		WithHint("run the command again, with a longer --timeout: it carries on where it stopped")
}

// together runs the jobs side by side, and reports all their problems.
func together(jobs ...func() error) error {
	errs := make([]error, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { errs[i] = job() })
	}
	running.Wait()
	return errors.Join(errs...)
}

// narrator sends remarks to the user.
type narrator struct{ events report.Sink }

func (n narrator) say(level report.Level, format string, args ...any) {
	n.events.Send(report.Message{Level: level, Text: fmt.Sprintf(format, args...)})
}

func (n narrator) warn(text, hint string) {
	n.events.Send(report.Message{Level: report.Warning, Text: text, Hint: hint})
}

// conceal keeps values out of all later output, even if a server quotes them.
func (n narrator) conceal(values ...string) {
	for _, value := range values {
		if value != "" {
			n.events.Send(report.Secret{Value: value})
		}
	}
}

// task shows job as a piece of work, which ends with the detail that it returns.
func (n narrator) task(title string, job func() (string, error)) error {
	n.events.Send(report.Task{Title: title, State: report.Running})
	detail, err := job()
	if err != nil {
		n.events.Send(report.Task{Title: title, State: report.Broken})
		return err
	}
	n.events.Send(report.Task{Title: title, State: report.Done, Detail: detail})
	return nil
}
