package bootstrap

import (
	"cmp"
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/internal/steps/preflight"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
)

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

// run is one command on its way through the pipeline, and what its steps report to.
type run struct {
	pipeline.Command
	addonsDir string
	publisher publish.Publisher
	outcome   wait.Outcome
	// faults are those of the options. With any, nothing runs.
	faults []error
}

func newRun(opts RunOptions, cluster ClusterOptions) *run {
	r := &run{Command: pipeline.Command{
		Options: pipeline.Options{Sink: opts.Events, DryRun: opts.DryRun},
		Timeout: cmp.Or(opts.Timeout, DefaultTimeout),
		Cluster: cluster.config(opts.Events),
	}}
	if opts.Timeout < 0 {
		r.note(report.BadUsage("--timeout is negative", "give a time such as 15m"))
	}
	return r
}

// newRunOnGit is newRun for a command that has a repository.
func newRunOnGit(opts AmendOptions) *run {
	r := newRun(opts.RunOptions, opts.Cluster)
	r.Update, r.Wait, r.Keys = opts.Update, pipeline.Wait(opts.Wait), keyring.Options(opts.Keys)

	if r.WithoutCluster = opts.NoCluster; opts.NoCluster {
		r.Wait = pipeline.WaitNone
	}

	var targetErr, addonsErr error
	r.Target, targetErr = remote.Parse(remote.Options(opts.Repository), opts.Keys.Passphrase, opts.Events)
	r.addonsDir, addonsErr = flux.ParseFolder("--addons-dir", opts.AddonsDir)
	r.note(targetErr, addonsErr, report.OneOf("--wait", string(opts.Wait), string(WaitTree), string(WaitFlux), string(WaitNone)))
	return r
}

func (r *run) note(faults ...error) { r.faults = append(r.faults, faults...) }

// execute calls steps once for each attempt.
func (r *run) execute(ctx context.Context, steps func() []pipeline.Step) (Result, error) {
	if err := errors.Join(r.faults...); err != nil {
		return failed(err)
	}
	changes, err := pipeline.Execute(ctx, r.Command, steps)
	return Result{
		Changes: changes, Commit: r.publisher.Commit,
		Ready: r.outcome.Ready, AppliedCommit: r.outcome.AppliedCommit, WasBehind: r.outcome.WasBehind, Warnings: r.outcome.Warnings,
	}, err
}

// look opens git, the keys and the cluster for a command that only reads, and hands them to read.
func look[T any](ctx context.Context, opts AmendOptions, read func(context.Context, pipeline.View, *pipeline.Snapshot) (T, error)) (none T, _ error) {
	r := newRunOnGit(opts)
	if err := errors.Join(r.faults...); err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	view := pipeline.Look(ctx, r.Command)
	snapshot, err := pipeline.Open(view)
	if err != nil {
		return none, err
	}
	return read(ctx, view, snapshot)
}

// failed is the result of a command whose options are wrong.
func failed(err error) (Result, error) { return Result{Changes: []Change{}}, err }

// amend is the list of the commands that change one thing in a cluster which is up.
func amend(ctx context.Context, opts AmendOptions, edit func(addon.Context) pipeline.Step) (Result, error) {
	r := newRunOnGit(opts)
	return r.execute(ctx, func() []pipeline.Step {
		key, goal := agekey.New(r.Keys), &deliver.Goal{}
		steps := []pipeline.Step{
			preflight.SameTarget(),
			preflight.FluxIsUp(),
			agekey.OpensTree(),
			pipeline.StopIfRefused,
			edit(addon.Context{Dir: r.addonsDir, Key: key, Goal: goal}),
			pipeline.StopIfRefused,
			key.Settle(),
		}
		if opts.NoCluster {
			return append(steps, r.publisher.Step(), publish.AwaitsRelease())
		}
		return append(steps,
			seed.Namespaces(),
			seed.AgeKey(key),
			seed.EarlySecrets(),
			r.publisher.Step(),
			publish.AwaitsRelease(),
			deliver.Step(goal, !opts.NoRestart, &r.outcome),
		)
	})
}
