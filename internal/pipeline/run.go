package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/timelimit"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxAttempts bounds how often a run plans again because others keep pushing.
const maxAttempts = 6

// Command is what a list of steps is pointed at.
type Command struct {
	Options
	// Timeout bounds the whole run, except for the time in which a Job copies data.
	Timeout time.Duration
	Cluster kube.Config
	// Site, if set, has the last word on the Cluster.
	Site Site
	// Target is nil for a command that needs no repository.
	Target *remote.Target
	Keys   keyring.Options

	// Confirm, if set, is called before a plan that writes. An error from it ends the run.
	Confirm func(ctx context.Context, cluster string, changes []report.Change) error
	// Rehearses lets the command write to a rehearsal's cluster.
	Rehearses bool
}

// Execute returns the writes that were made, also when it fails. In a dry run
// they are those that were planned. It calls steps for each attempt, so that no
// step remembers a stale one.
func Execute(ctx context.Context, command Command, steps func() []Step) ([]report.Change, error) {
	ctx, cancel := timelimit.With(ctx, command.Timeout)
	defer cancel()

	r := &runner{Command: command, journal: journal{writes: []report.Change{}}}
	defer r.releaseLease()
	err := r.attempt(ctx, steps())
	for attempts := 1; attempts < maxAttempts && callsForNewPlan(err); attempts++ {
		if !errors.Is(err, errCleared) && !errors.Is(err, errNodesAreUp) { // Those are the usual course of a run.
			r.Say(report.Info, "planning again: %v", err)
		}
		err = r.attempt(ctx, steps())
	}
	err = errors.Join(r.explain(ctx, err), r.cleanUp(ctx))
	return r.writes, err
}

var (
	errOtherBranch = errors.New("git tells Flux to follow the branch")
	errCleared     = errors.New("the rest depends on what has just been done")
	errNodesAreUp  = errors.New("the nodes are up")
)

func callsForNewPlan(err error) bool {
	return slices.ContainsFunc([]error{ErrStale, git.ErrMoved, errOtherBranch, errCleared, errNodesAreUp}, func(reason error) bool { return errors.Is(err, reason) })
}

// runner is what outlasts the attempts of one command.
type runner struct {
	Command
	journal
	// done are the changes that have been made.
	done plan.Plan
	// repository is that of the latest attempt.
	repository *Repository
	// unlock is set while the run holds the Lease.
	unlock func()
	// agreedToNewCluster says that the user has seen the plan for a cluster that was yet to be made.
	agreedToNewCluster bool
	// sent are the findings that an earlier attempt has shown.
	sent []report.Finding
}

func (r *runner) attempt(ctx context.Context, steps []Step) error {
	view, err := r.open(ctx)
	if err != nil {
		return err
	}
	writes, waits, refusals := r.decide(ctx, view, steps)
	if err := r.apply(ctx, view.usedCluster(), writes, withoutRepeats(refusals)); err != nil || r.DryRun {
		return err
	}
	if len(writes.UpTo(plan.Clearing)) > 0 {
		return errCleared
	}
	if len(writes.UpTo(plan.Hosts)) > 0 {
		return errNodesAreUp
	}
	r.releaseLease()
	_, err = waits.Run(plan.AllowWrites(ctx), r.Sink)
	r.writes = append(r.writes, waits.Writes()...) // A wait lists its writes as it makes them.
	return err
}

// openRepository makes sure that the branch is the one that git tells Flux to follow.
func (r *runner) openRepository(view View) (err error) {
	if r.Target == nil {
		return nil
	}
	if r.repository, err = view.OpenRepository(); err != nil {
		return err
	}
	before, cloned := r.repository.Before(), r.repository.Git.Branch()
	if followed := before.Follows(); r.Target.Branch == "" && before.Root.Source.File != "" && r.Target.URL.Is(followed.URL) && cmp.Or(followed.Branch, cloned) != cloned {
		r.Target.Branch = followed.Branch
		return fmt.Errorf("%w %s", errOtherBranch, followed.Branch)
	}
	return nil
}

// decide has the steps edit and plan, and checks the outcome. It writes nothing.
func (r *runner) decide(ctx context.Context, view *lazyView, steps []Step) (writes, waits plan.Plan, refusals error) {
	var snapshot *Snapshot
	var refused []report.Finding
	if r.repository != nil {
		for _, step := range steps {
			if _, stops := step.(stopIfRefused); stops && refusals != nil {
				return nil, nil, refusals
			}
			refusals = errors.Join(refusals, step.Edit(ctx, view, r.repository.draft))
		}
		r.repository.Tree() // The steps share one rendering.

		var err error
		if view.clusterUsed.Load() {
			if snapshot, err = Open(view); err != nil {
				return nil, nil, err
			}
		}
		if snapshot != nil && !r.Rehearses {
			refused, err = checkCommit(ctx, snapshot)
			refusals = errors.Join(refusals, err)
		}
	}

	changes, err := plan.Each(steps, func(step Step) (plan.Plan, error) { return step.Plan(ctx, view) })
	refusals = errors.Join(refusals, err)
	if r.repository != nil {
		refusals = errors.Join(refusals, r.checkTree(ctx, view.usedCluster(), changes, refused))
	}
	if writes = changes.Ordered(plan.Clearing); len(writes) == 0 {
		writes = inOrder(changes, snapshot)
	}
	return writes, changes.Ordered(plan.Summary, plan.Readiness, plan.Advice), refusals
}

// apply carries out a plan, unless this is a dry run or planning met refusals.
func (r *runner) apply(ctx context.Context, cluster *kube.Client, changes plan.Plan, refusals error) error {
	if cluster != nil && !r.Rehearses {
		if err := live.RefuseRehearsal(ctx, cluster); err != nil {
			return err
		}
	}
	if r.DryRun {
		r.writes = append(r.writes, changes.Writes()...)
	}
	if r.DryRun || refusals != nil {
		return refusals
	}
	writing := plan.AllowWrites(ctx)
	if cluster != nil {
		if err := r.takeLease(writing, cluster, changes.Writes()); err != nil {
			return err
		}
	}
	if first := changes.UpTo(plan.Hosts); len(first) > 0 {
		changes = first
	}
	done, err := changes.Run(writing, r.Sink)
	r.done, r.writes = append(r.done, done...), append(r.writes, done.Writes()...)
	return err
}

// takeLease gets the user's consent first, since the Lease is a write too. With
// nothing to write, it only removes a Lease that a killed run has left.
func (r *runner) takeLease(ctx plan.WriteContext, cluster *kube.Client, writes []report.Change) (err error) {
	if len(writes) == 0 {
		if r.unlock == nil {
			cluster.SweepLock(ctx)
		}
		return nil
	}
	if err = r.confirm(ctx, cluster, writes); err == nil && r.unlock == nil && !cluster.IsBlank() {
		r.unlock, err = cluster.Lock(ctx)
	}
	return err
}

// confirm does not ask again about filling a cluster that the user has agreed to make.
func (r *runner) confirm(ctx context.Context, cluster *kube.Client, writes []report.Change) error {
	deletes := slices.ContainsFunc(writes, func(write report.Change) bool { return write.Verb == report.Delete })
	switch {
	case r.Confirm == nil, r.agreedToNewCluster && !deletes && !cluster.IsBlank():
		return nil
	case cluster.IsBlank():
		r.agreedToNewCluster = true
		return r.Confirm(ctx, cluster.Context(), writes)
	}
	return r.Confirm(ctx, fmt.Sprintf("%s (context %q)", cluster.Server(), cluster.Context()), writes)
}

func (r *runner) releaseLease() {
	if r.unlock != nil {
		r.unlock()
		r.unlock = nil
	}
}

// cleanUp runs also after an interrupt.
func (r *runner) cleanUp(ctx context.Context) (err error) {
	for _, change := range r.done {
		if change.Cleanup != nil {
			writes, cleanupErr := change.Cleanup(plan.AllowWrites(context.WithoutCancel(ctx)))
			r.writes, err = append(r.writes, writes...), errors.Join(err, cleanupErr)
		}
	}
	return err
}
