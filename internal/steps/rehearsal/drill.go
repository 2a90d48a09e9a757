package rehearsal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/restore"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
)

// Options turn `up` into a drill on a throwaway cluster.
type Options struct {
	// Ref is the branch, tag, commit or full ref to rehearse. Empty is the branch's head.
	Ref string
	// Include names held objects to release, each as KIND/NAMESPACE/NAME.
	Include []string
	// KeyIsNamed says that the user gave an age key, which then has to open the tree.
	KeyIsNamed bool
	// VerifyBackup tries the backup. RestoreFrom and Choose settle whose, if several clusters write to its store.
	VerifyBackup bool
	RestoreFrom  string
	Choose       restore.Chooser
}

// Drill is one rehearsal. It has none of the steps that push, write to a host's
// API or save a key, and its repository cannot push.
type Drill struct {
	// Report is nil until the drill has run its course.
	Report *report.Rehearsal

	options Options
	started time.Time
	// keyed sees the tree with the user's keys. It only proves them, and gives
	// the Secrets that stay real. All else that enters the cluster is made of
	// the placeholders that the steps see.
	keyed   *pipeline.Snapshot
	rules   Rules
	network Network
	tally   tally
	// backupErr is why the backup has failed its trial.
	backupErr error
}

// New reports every fault that the options have, by themselves and with those of the run.
func New(opts Options, run pipeline.Options, migrate bool) (*Drill, error) {
	included, err := parseIncluded(opts.Include)
	errs := []error{err}
	if run.Update || migrate {
		errs = append(errs, report.BadUsage("--update and --migrate work by a commit, and a rehearsal makes none",
			"push the change to a branch, and rehearse that with --ref"))
	}
	if run.Wait == pipeline.WaitFlux || run.Wait == pipeline.WaitNone {
		errs = append(errs, report.BadUsage("a rehearsal proves nothing unless it waits for the whole tree", "leave out --wait"))
	}
	if !remote.IsRefName(opts.Ref) {
		errs = append(errs, report.Errorf(report.Usage, "--ref %q is not a name that git allows", opts.Ref).
			WithHint("give a branch, a tag, a commit's hash, or a full ref such as refs/pull/7/head"))
	}
	return &Drill{options: opts, started: time.Now(), rules: Rules{Included: included}}, errors.Join(errs...)
}

// Around wraps the steps of `up` that start Flux. They see placeholders for all
// secrets, and nothing of theirs starts before the cluster is fenced in.
func (d *Drill) Around(outcome *wait.Outcome, steps ...pipeline.Step) []pipeline.Step {
	return slices.Concat(
		[]pipeline.Step{pipeline.Funcs{Edits: d.begin}, pipeline.StopIfRefused, pipeline.Guard(d.proveKey), pipeline.Funcs{Plans: d.planFence}},
		steps,
		[]pipeline.Step{pipeline.Funcs{Plans: func(_ context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
			return outcome.PlanWith(s, func(ctx plan.WriteContext) error { return d.await(ctx, s) }), nil
		}}},
	)
}

// HoldsBack reports whether git asks the drill to hold an object, or a Kustomization above it.
func (d *Drill) HoldsBack(object *tree.Object) bool {
	held := object.GetAnnotations()[holdAnnotation] == "hold" && !slices.Contains(d.rules.Included, object.Ref())
	return held || object.Owner != nil && object.Owner.Parent != nil && d.HoldsBack(object.Owner.Definition)
}

func (d *Drill) begin(ctx context.Context, e pipeline.Editor) error {
	d.keyed, d.rules, d.tally = e.Disguise(Blind{}), Rules{Included: d.rules.Included}, newTally(e.Git.Head())
	return errors.Join(checkIsThrowaway(ctx, e.Snapshot), checkSupport(e.Cluster), d.checkRepository(e.Snapshot))
}

// planFence gives the cluster the policies and the Secrets of a rehearsal.
func (d *Drill) planFence(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	t := s.Tree()
	if len(s.Commits()) > 0 {
		d.tally.notProven(report.Ref{Kind: flux.HelmRelease, Namespace: t.Root.Namespace, Name: flux.Operator},
			"git does not define the operator, so a recovery has to commit it")
	}
	d.rules.Pin, d.rules.Patches, d.rules.PlaysK3s = pinOf(s), Patches(s.Head(), t), !isK3s(s.Cluster)
	seeds, seedsErr := d.planSecrets(ctx, s) // It completes the rules.
	d.rules.Unworkable = d.rules.FindUnworkable(t)
	policies, err := d.rules.Policies()
	if err != nil {
		return nil, err
	}
	seeded := seed.NamespacesOf(s)
	for _, adopted := range t.Adopted {
		seeded = sets.Add(seeded, cmp.Or(adopted.GetNamespace(), adopted.GetName()))
	}
	for _, write := range seeds.Writes() {
		seeded = sets.Add(seeded, write.Namespace)
	}

	var mark, policy, catchUp, networkProbe, standIns, namespaces plan.Plan
	proof, proofErr := d.planBackupProof(ctx, s)
	err = parallel.All(
		func() (err error) { mark, err = change.Apply(ctx, s, "Mark the cluster", marker()); return err },
		func() (err error) {
			policy, err = change.Apply(ctx, s, "Apply the admission policies", policies...)
			return err
		},
		func() (err error) { catchUp, err = d.rules.PlanCatchUp(ctx, s.Cluster); return err },
		func() (err error) { networkProbe, err = d.network.PlanProbe(ctx, s.Cluster); return err },
		func() (err error) { standIns, err = d.planStandIns(ctx, s); return err },
		func() (err error) { namespaces, err = change.Namespaces(ctx, s, seeded); return err },
	)
	for _, each := range policy {
		for i := range each.Writes {
			each.Writes[i].Diff = "" // It is generated CEL, which tells the user nothing.
		}
	}
	inForce := plan.Plan{{
		Title: "See that the policies are in force",
		Apply: func(ctx plan.WriteContext) error { return d.rules.AwaitInForce(ctx, s.Cluster) },
	}}
	return slices.Concat(plan.Sequence(mark, policy, inForce).In(plan.Fence), namespaces, seeds, networkProbe, standIns, proof, catchUp.In(plan.BeforeFlux)),
		errors.Join(seedsErr, proofErr, err, d.rules.CheckIncluded(t))
}

// planStandIns gives another cluster the kinds that a repository expects of k3s.
func (d *Drill) planStandIns(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	if !d.rules.PlaysK3s {
		return nil, nil
	}
	crds, err := Lacking(ctx, s.Cluster, k3sStandIns(s.Tree()))
	if err != nil {
		return nil, err
	}
	for _, ref := range inert(s.Tree(), crds) {
		d.tally.notProven(ref, "only k3s would check it and act on it")
	}
	return change.Apply(ctx, s, "Stand in for the kinds of k3s", crds...)
}

func pinOf(s *pipeline.Snapshot) Pin {
	t := s.Tree()
	pin := Pin{Commit: s.Git.Head(), Tip: s.Tip, Root: t.Root.Source.Ref(), Followed: "refs/heads/" + s.Git.Branch()}
	for _, source := range append(t.OfKind(flux.SourceGroup, flux.GitRepository), t.Root.Source) {
		if address := flux.SourceURL(source.Unstructured); s.URL.Is(address) {
			pin.URLs = sets.Add(pin.URLs, address)
		}
	}
	return pin
}
