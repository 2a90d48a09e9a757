package bootstrap

import (
	"context"
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxAttempts bounds how often Up plans again because others keep pushing.
const maxAttempts = 6

// errStale says that the snapshot no longer holds, and Up has to look again.
var errStale = errors.New("the repository, the cluster or the key file has changed")

// Up brings a cluster to the state that git describes, after adding to git
// whatever it does not say yet. First bring-up, resumption and recovery are
// this one path: it keeps no state, and on a cluster that is ready at the
// branch's head it writes nothing.
func Up(ctx context.Context, opts UpOptions) (Result, error) {
	if opts.Rehearsal.Enabled {
		return rehearse(ctx, opts)
	}
	return execute(ctx, opts, job{plan: (*up).plan, wait: (*up).conclude})
}

// job is what sets one command that commits apart from the others.
type job struct {
	plan func(*up, context.Context) (plan.Plan, error)
	wait func(*up, context.Context) error
	// view, if set, chooses what is read of the repository.
	view view
	// rehearses lets the job write to a rehearsal's cluster.
	rehearses bool
}

func execute(ctx context.Context, opts UpOptions, job job) (Result, error) {
	run := newRun(opts.RunOptions)
	run.confirm, run.rehearses = opts.Confirm, job.rehearses
	defer run.release()
	ctx, cancel := context.WithTimeout(ctx, opts.timeout())
	defer cancel()
	return run.finish(ctx, converge(ctx, opts, run, job))
}

func converge(ctx context.Context, opts UpOptions, run *run, job job) error {
	asked, err := parseUpOptions(opts)
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		found, err := readSnapshotThrough(ctx, asked.target, job.view)
		if err != nil {
			return err
		}
		u := &up{upRequest: asked, snapshot: found, run: run, public: map[string]bool{}}
		u.draft = draft.New(u.repo.FS(), u.treeOptions(ctx))
		u.draft.ChooseRecipientsWith(func(secret *tree.Object, present []string) ([]string, error) {
			return u.recipientsByRule(ctx, secret, present)
		})
		if branch := u.branchInGit(); asked.target.branch == "" && branch != u.repo.Branch() {
			u.say(report.Info, "git tells Flux to follow the branch %s", branch)
			asked.target.branch = branch
			continue
		}
		u.begin()
		changes, refusals := job.plan(u, ctx)
		err = run.apply(ctx, u.cluster, changes, refusals)
		if err == nil && u.clearing && !opts.DryRun {
			err = errStale
		}
		if attempt < maxAttempts && (errors.Is(err, errStale) || errors.Is(err, git.ErrMoved)) {
			u.say(report.Info, "planning again: %v", err)
			continue
		}
		if err != nil || opts.DryRun {
			return err
		}
		run.release()
		if err = job.wait(u, ctx); err == nil {
			u.sayNetBirdAddress()
		}
		return err
	}
}

// up is one attempt: what was asked, what is, and what is decided so far.
type up struct {
	upRequest
	*snapshot
	run *run

	draft *draft.Draft
	// key is the cluster's own age key, once a step has asked for it.
	key *clusterKey
	// findings are those of the rules of `check`, about the tree with the commit.
	findings []check.Finding
	// refusedFindings are those that the commit's guard has reported already.
	refusedFindings []report.Finding
	// public remembers which addresses serve the repository to anyone.
	public map[string]bool
	// clearing is set when the plan only clears the way for another attempt.
	clearing bool
	// keyed is set in a rehearsal, whose draft has placeholders: it has the real Secrets.
	keyed *up
	// netBirdSettled says that the NetBird options and git agree. Until then it
	// is not known which server a key is for, and none is called.
	netBirdSettled bool
	// netBirdOpen says that the plan leaves the account with the cluster's network.
	netBirdOpen bool
}

// plan decides everything, and writes nothing. It carries on after a refusal, so
// that all problems are reported together and a dry run still has its plan.
func (u *up) plan(ctx context.Context) (plan.Plan, error) {
	// What git should say. Each of these builds on the edits before it.
	var refusals []error
	for _, define := range []func(context.Context) error{
		u.guardTarget,
		u.guardCiphertext,
		u.migrate,
		u.defineInstance,
		u.defineOperator,
		u.reconcileFluxOptions,
		u.reconcileGitSecret,
		u.defineNetBird,
		u.defineAccounts,
		u.defineKey,
		u.guardVersions,
		u.guardCommit,
	} {
		refusals = append(refusals, define(ctx))
	}

	changes, err := u.planChanges(ctx)
	err = errors.Join(append(refusals, err, u.checkTree(ctx, changes))...)
	if err == nil && u.guessesSSHAddress() && !u.opts.DryRun {
		return u.planRepositoryAlone(ctx)
	}
	return changes, err
}

// planChanges compares the cluster with the tree, and orders the differences.
func (u *up) planChanges(ctx context.Context) (plan.Plan, error) {
	u.draft.Tree() // The steps share one rendering.
	var remains, keyFile, namespaces, marks, gitAuth, operator, seeds, shield, commit, flux plan.Plan
	step := func(into *plan.Plan, planner func(context.Context) (plan.Plan, error)) func() error {
		return func() (err error) {
			*into, err = planner(ctx)
			return err
		}
	}
	err := together(
		func() error { return u.guardCluster(ctx) },
		step(&remains, u.planRemains),
		step(&keyFile, u.planKeyFile),
		step(&namespaces, u.planNamespaces),
		step(&marks, u.planNamespaceMarks),
		step(&gitAuth, u.planGitAuth),
		step(&operator, u.planOperator),
		step(&seeds, u.planSecrets),
		step(&shield, u.planTraefikShield),
		step(&commit, u.planCommit),
		step(&flux, u.planFlux),
	)
	if u.clearing = len(remains) > 0; u.clearing {
		return remains, err
	}

	groundwork := plan.Sequence(slices.Concat(namespaces, marks), slices.Concat(gitAuth, seeds, shield, operator))
	switch {
	case u.migratingLive():
		// The operator must own Flux before the root can prune the old files' objects.
		return plan.Sequence(keyFile, groundwork, flux, u.planTakeover(), commit), err
	case u.live.running():
		// Flux may fetch the commit at once, so what it needs comes first.
		return plan.Sequence(keyFile, groundwork, commit, flux), err
	default:
		// Nothing reads git yet, and a rejected push leaves the cluster untouched.
		return plan.Sequence(keyFile, commit, groundwork, flux), err
	}
}
