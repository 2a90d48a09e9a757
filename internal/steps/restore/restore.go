// Package restore gives claims their data before any pod can use them: in a new
// cluster, on a node that has lost its disk, and in place. Start at Step.
//
// Each of these first holds the claims, with package hold, and then has a
// restorer take them to their data. A Job writes the files into the claim's own
// volume, so the class, the size and the node are what Kubernetes has chosen.
package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Options are what `up` knows about restoring.
type Options struct {
	// From names the cluster whose snapshots are restored, by its name or the start of its UID.
	From string
	// Folders settle which of several surviving folders a claim gets, each as NODE:PATH.
	Folders []string
	// Choose, if set, is asked what From and Folders leave open.
	Choose Chooser
	// Survivors, if set, lists the nodes' folders of local volumes.
	Survivors func(context.Context) ([]machine.Folder, error)
	// AwaitTree returns when Flux has made all that it is going to make.
	AwaitTree func(plan.WriteContext, *pipeline.Snapshot) error
}

// Step restores the volumes and Secrets of a cluster that has no Flux yet, and
// finishes what any cluster still holds. In other clusters it starts no Job.
func Step(opts Options) pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		return (&rebuild{Options: opts, Snapshot: s, isNew: s.Live.IsAbsent()}).plan(ctx)
	}}
}

// rebuild is one run of Step.
type rebuild struct {
	Options
	*pipeline.Snapshot
	isNew bool

	record  hold.Record
	present storage
	stores  stores
	// survivors are the claims that have a folder, and secrets those that the store has.
	survivors []hold.Claim
	secrets   []corev1.Secret
}

func (r *rebuild) plan(ctx context.Context) (_ plan.Plan, err error) {
	if r.record, err = hold.Read(ctx, r.Cluster); err != nil {
		return nil, err
	}
	if !r.isNew && (r.From != "" || len(r.Folders) > 0) {
		r.Say(report.Info, "Flux runs here already, so --restore-from and --restore-folder have nothing left to decide")
	}
	if !r.isNew && len(r.record.Claims) == 0 {
		return nil, nil
	}
	if r.stores.Config, err = store.InGit(r.Tree()); err != nil {
		return nil, err
	}
	if r.stores.Config != nil {
		r.stores.Conceal(r.Sink)
	} else if r.Survivors == nil && len(r.record.Claims) == 0 {
		return nil, nil
	}
	if r.present, err = readStorage(ctx, r.Cluster); err != nil {
		return nil, err
	}
	if r.isNew {
		if r.survivors, err = r.Options.survivors(ctx, r.record, r.present); err != nil {
			return nil, err
		}
	}
	holding, err := r.planHold(ctx)
	return slices.Concat(holding, r.planSecrets().After(holding), r.planData(len(holding) > 0)), err
}

// planHold comes before Flux, and so a store that does not answer keeps Flux from starting.
func (r *rebuild) planHold(ctx context.Context) (plan.Plan, error) {
	holding := &plan.Change{}
	reads := r.stores.Config != nil && (r.isNew || slices.ContainsFunc(r.record.Claims, lacksSnapshot))
	var namespace plan.Plan
	if reads {
		var err error
		if namespace, err = change.Apply(ctx, r.Snapshot, "Create Namespace "+backup.Namespace, backup.NamespaceObject()); err != nil {
			return nil, err
		}
		holding.Writes = []report.Change{readingJob(r.stores, "; each new claim that has one is held until its data is back")}
	} else if len(r.survivors) == 0 {
		return nil, nil
	}
	if len(r.survivors) > 0 {
		holding.Writes = append(holding.Writes, holdWrite(r.record, r.survivors))
	}
	holding.Apply = func(ctx plan.WriteContext) error {
		claims, from := r.survivors, r.record.From
		if reads {
			err := r.Track("Read the backups", func() (detail string, err error) {
				claims, from, err = r.readBackups(ctx)
				return summary(claims, len(r.secrets)), err
			})
			if err != nil {
				return withWayOut(err)
			}
		}
		if len(claims) == 0 {
			return nil
		}
		holding.Writes = append(sets.Where(holding.Writes, func(c report.Change) bool { return c.Ref != hold.Policy }), holdWrite(r.record, claims))
		return r.hold(ctx, claims, from)
	}
	return append(namespace.In(plan.Namespaces), holding), nil
}

func lacksSnapshot(held hold.Claim) bool { return held.Reason == hold.Reflash && held.Snapshot == nil }

func (r *rebuild) hold(ctx plan.WriteContext, claims []hold.Claim, from string) (err error) {
	r.record, err = hold.Update(ctx, r.Cluster, func(record *hold.Record) {
		if record.From = from; r.stores.Config != nil {
			record.Image = r.stores.Image
		}
		record.Put(claims...)
	})
	if err != nil {
		return err
	}
	return hold.AwaitInForce(ctx, r.Cluster)
}

// planSecrets comes after the Seeds, which win.
func (r *rebuild) planSecrets() plan.Plan {
	if !r.isNew || r.stores.Config == nil {
		return nil
	}
	putting := &plan.Change{}
	putting.Apply = func(ctx plan.WriteContext) (err error) {
		putting.Writes, err = putSecrets(ctx, r.Cluster, r.secrets)
		for _, secret := range r.secrets {
			if err == nil && slices.ContainsFunc(r.record.Claims, needsSpares) {
				err = keepSpare(ctx, r.Cluster, secret)
			}
		}
		return err
	}
	return plan.Plan{putting}
}

// planData is among the writes, so that no --wait lets `up` succeed without the data.
func (r *rebuild) planData(holdsMore bool) plan.Plan {
	restoring := &plan.Change{}
	for _, held := range r.record.Claims {
		if claim, _ := r.present.find(held); claim != nil || !held.Late {
			restoring.Writes = append(restoring.Writes, report.Change{Verb: report.Update, Ref: held.Ref()})
		}
	}
	waitsAnyway := len(r.record.Claims) > 0 && r.Wait != pipeline.WaitNone && r.Wait != pipeline.WaitFlux
	if !holdsMore && len(restoring.Writes) == 0 && !waitsAnyway {
		return nil
	}
	restoring.Apply = func(ctx plan.WriteContext) error {
		if len(r.record.Claims) == 0 {
			return nil
		}
		if err := hold.AwaitInForce(ctx, r.Cluster); err != nil {
			return err
		}
		work := newRestorer(r.Cluster, r.Sink, r.stores, r.record.Claims)
		err := work.attend(ctx, func(ctx plan.WriteContext) error { return r.AwaitTree(ctx, r.Snapshot) })
		if restoring.Writes = work.writes; work.guarded != nil && ctx.Err() == nil {
			err = errors.Join(err, dropSpares(ctx, r.Cluster))
		}
		return err
	}
	return plan.Plan{restoring}.In(plan.Data)
}

func readingJob(from stores, purpose string) report.Change {
	return report.Change{
		Verb: report.Create, Ref: report.Ref{Kind: "Job", Namespace: backup.Namespace, Name: "list"},
		Diff: fmt.Sprintf(" it reads which snapshots %s has%s\n", from.Current, purpose),
	}
}

func holdWrite(before hold.Record, claims []hold.Claim) report.Change {
	write := report.Change{Verb: report.Create, Ref: hold.Policy}
	if len(before.Claims) > 0 {
		write.Verb = report.Update
	}
	for _, held := range claims {
		write.Diff += "+" + held.String() + " is held until it has " + awaited(held) + "\n"
	}
	return write
}

func awaited(held hold.Claim) string {
	switch {
	case held.Folder != "":
		return "the folder " + machine.Folder{Node: held.Node, Path: held.Folder}.String()
	case held.Snapshot != nil:
		return describe(*held.Snapshot)
	}
	return "its last snapshot"
}

// withWayOut adds to the hint of a store that cannot be read.
func withWayOut(err error) error {
	if backup.CauseOf(err) == "" {
		return err
	}
	var errs []error
	for _, problem := range report.Split(err) {
		errs = append(errs, problem.WithDetails("no app was started without its data").WithHint("%s; only --no-restore starts with empty volumes", problem.Hint))
	}
	return errors.Join(errs...)
}
