package bootstrap

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rehearsal"
)

// RehearsalOptions turn Up into a drill on a throwaway cluster.
type RehearsalOptions struct {
	Enabled bool
	// Ref is the branch, tag, commit or full ref to rehearse, in place of the
	// head of the branch that the cluster follows.
	Ref string
	// Include names held objects to release, each as KIND/NAMESPACE/NAME.
	Include []string
}

// drill is the job of a rehearsal. Its plan has none of the steps that push,
// write to a host's API or save a key, and its repository cannot push.
type drill struct {
	RehearsalOptions
	started time.Time
	// tip is a branch or tag that ends at the commit, if one does.
	tip string
	// keyed sees the tree with the user's keys. It only proves them, and gives
	// the Secrets that stay real.
	keyed *up
	// blind sees placeholders. All else that enters the cluster comes from it.
	blind   *up
	rules   rehearsal.Rules
	network rehearsal.Network
	outcome Rehearsal
}

func rehearse(ctx context.Context, opts UpOptions) (Result, error) {
	d := &drill{RehearsalOptions: opts.Rehearsal, started: time.Now()}
	var err error
	d.rules.Included, err = rehearsal.ParseIncluded(d.Include)
	if err = errors.Join(err, checkRehearsalOptions(opts)); err != nil {
		return newRun(opts.RunOptions).result, err
	}
	return execute(ctx, withoutWrites(opts), job{
		rehearses: true,
		view:      d.view,
		plan:      func(u *up, ctx context.Context) (plan.Plan, error) { return d.plan(ctx, u) },
		wait:      func(_ *up, ctx context.Context) error { return d.wait(ctx) },
	})
}

func checkRehearsalOptions(opts UpOptions) error {
	var errs []error
	if opts.Update || opts.Migrate {
		errs = append(errs, usage("--update and --migrate work by a commit, and a rehearsal makes none",
			"push the change to a branch, and rehearse that with --ref"))
	}
	if opts.Wait == WaitFlux || opts.Wait == WaitNone {
		errs = append(errs, usage("a rehearsal proves nothing unless it waits for the whole tree", "leave out --wait"))
	}
	if badBranch.MatchString(opts.Rehearsal.Ref) {
		errs = append(errs, report.Errorf(report.Usage, "--ref %q is not a name that git allows", opts.Rehearsal.Ref).
			WithHint("give a branch, a tag, a commit's hash, or a full ref such as refs/pull/7/head"))
	}
	return errors.Join(errs...)
}

// withoutWrites drops the options that concern the git host or NetBird, so that
// the real command line or configuration can be rehearsed as it is.
func withoutWrites(opts UpOptions) UpOptions {
	narrator{opts.Events}.conceal(opts.NetBird.APIKey)
	opts.NetBird, opts.Keys.Recipients = NetBirdOptions{}, nil
	opts.Repository.Create, opts.Repository.DeployKey, opts.Repository.PullRequest = false, false, false
	opts.Repository.SigningKey = nil
	return opts
}

func (d *drill) view(ctx context.Context, repo *git.Repository) (at *git.Repository, err error) {
	at, d.tip, err = repo.At(ctx, d.Ref)
	return at, err
}

func (d *drill) plan(ctx context.Context, u *up) (plan.Plan, error) {
	d.keyed, d.blind = u, u.blinded(ctx)
	d.outcome = newRehearsal(u.repo.Head())
	u = d.blind
	if err := errors.Join(u.guardThrowaway(ctx), rehearsal.CheckSupport(u.cluster), d.guardRepository()); err != nil {
		return nil, err
	}
	refusals := errors.Join(
		u.guardTarget(ctx),
		d.proveKey(ctx),
		d.defineOperator(ctx),
		u.reconcileFluxOptions(ctx),
		u.guardVersions(ctx),
	)
	changes, err := d.planChanges(ctx)
	return changes, errors.Join(refusals, err, d.rules.CheckIncluded(u.draft.Tree()), u.checkTree(ctx, changes))
}

// planChanges starts nothing before the policies are seen to be in force.
func (d *drill) planChanges(ctx context.Context) (plan.Plan, error) {
	u, t := d.blind, d.blind.draft.Tree()
	d.rules.Pin, d.rules.Patches = d.pin(), rehearsal.Patches(u.repo.FS(), t)
	d.rules.PlaysK3s = !rehearsal.IsK3s(u.cluster)
	seeds, seedsErr := d.planSecrets(ctx) // It completes the rules.
	d.rules.Unworkable = d.rules.FindUnworkable(t)
	policies, err := d.rules.Policies()
	if err != nil {
		return nil, err
	}
	seeded := u.namespaces()
	for _, write := range seeds.Writes() {
		seeded = union(seeded, []string{write.Namespace})
	}

	var mark, policy, catchUp, probe, standIns, namespaces, operator, flux plan.Plan
	err = together(
		func() error { return u.guardCluster(ctx) },
		func() (err error) { mark, err = u.planApply(ctx, "Mark the cluster", rehearsal.Marker()); return err },
		func() (err error) {
			policy, err = u.planApply(ctx, "Apply the admission policies", policies...)
			for _, change := range policy {
				for i := range change.Writes {
					change.Writes[i].Diff = "" // It is generated CEL, which tells the user nothing.
				}
			}
			return err
		},
		func() (err error) { catchUp, err = d.rules.PlanCatchUp(ctx, u.cluster); return err },
		func() (err error) { probe, err = d.network.PlanProbe(ctx, u.cluster); return err },
		func() (err error) { standIns, err = d.planStandIns(ctx); return err },
		func() (err error) { namespaces, err = u.planNamedNamespaces(ctx, seeded); return err },
		func() (err error) { operator, err = u.planOperator(ctx); return err },
		func() (err error) { flux, err = u.planFlux(ctx); return err },
	)
	inForce := plan.Plan{{
		Title: "See that the policies are in force",
		Apply: func(ctx context.Context) error { return d.rules.AwaitInForce(ctx, u.cluster) },
	}}
	return plan.Sequence(mark, policy, inForce, namespaces, slices.Concat(seeds, probe, standIns, operator), catchUp, flux), errors.Join(seedsErr, err)
}

// planStandIns gives another cluster the kinds that a repository expects of k3s.
func (d *drill) planStandIns(ctx context.Context) (plan.Plan, error) {
	if !d.rules.PlaysK3s {
		return nil, nil
	}
	u, t := d.blind, d.blind.draft.Tree()
	crds, err := rehearsal.Lacking(ctx, u.cluster, rehearsal.K3sStandIns(t))
	if err != nil {
		return nil, err
	}
	for _, ref := range rehearsal.Inert(t, crds) {
		d.outcome.doubt(ref, "only k3s would check it and act on it")
	}
	return u.planApply(ctx, "Stand in for the kinds of k3s", crds...)
}

// defineOperator runs the operator that a real recovery would commit.
func (d *drill) defineOperator(ctx context.Context) error {
	err := d.blind.defineOperator(ctx)
	if len(d.blind.draft.Commits()) > 0 {
		d.outcome.doubt(report.Ref{Kind: kindHelmRelease, Namespace: d.blind.draft.Tree().Root.Namespace, Name: operatorName},
			"git does not define the operator, so a recovery has to commit it")
	}
	return err
}

func (d *drill) pin() rehearsal.Pin {
	u, t := d.blind, d.blind.draft.Tree()
	pin := rehearsal.Pin{Commit: u.repo.Head(), Tip: d.tip, Root: t.Root.Source.Ref(), Followed: "refs/heads/" + u.repo.Branch()}
	for _, source := range append(t.OfKind(tree.SourceGroup, kindGitRepository), t.Root.Source) {
		if address := text(source.Unstructured, "spec", "url"); sameRepository(u.url, address) {
			pin.URLs = union(pin.URLs, []string{address})
		}
	}
	return pin
}
