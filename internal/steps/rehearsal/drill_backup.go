package rehearsal

import (
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/restore"
)

// proofNamespace is where the Jobs that try the backup run, with the real login and network.
const proofNamespace = Name + "-backup"

var backupRef = report.Ref{Kind: "Backup", Name: "store"}

// planBackupProof comes before Flux, so that no workload of a first rehearsal
// runs while the store's password is in the cluster. A failure fails the drill at its end.
func (d *Drill) planBackupProof(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	if !d.options.VerifyBackup {
		if store.IsNamed(s.Tree()) {
			d.tally.notProven(backupRef, "--verify-backup restores each volume from it")
		}
		return nil, nil
	}
	stores, err := store.InGit(d.keyed.Tree())
	if err != nil {
		return nil, err
	}
	if stores == nil {
		return nil, report.Errorf(report.Refused, "git names no backup, so --verify-backup has nothing to try").
			WithHint("run `pilotlight add backup` on the real cluster, or leave the flag out")
	}
	namespace := backup.NamespaceObject()
	namespace.SetName(proofNamespace)
	changes, err := change.Apply(ctx, s, "Create Namespace "+proofNamespace, namespace)

	proof := restore.Proof{Cluster: s.Cluster, Events: s.Sink, Stores: stores, Namespace: proofNamespace, From: d.options.RestoreFrom, Choose: d.options.Choose}
	trial := change.One("", report.Create, report.Ref{Kind: "Job", Namespace: proofNamespace, Name: "restore"}, func(ctx plan.WriteContext) error {
		proven, broken, err := proof.Run(ctx)
		if ctx.Err() != nil || errors.Is(err, context.Canceled) {
			return err
		}
		d.tally.Restored, d.tally.Failed, d.backupErr = proven, append(d.tally.Failed, broken...), nil
		for _, problem := range report.Split(err) {
			problem.Code = report.NotReady
			if d.backupErr = errors.Join(d.backupErr, problem); len(broken) == 0 {
				d.tally.fail(backupRef, problem.Error())
			}
		}
		return nil
	})
	return append(changes.In(plan.Namespaces), trial.In(plan.BeforeFlux)...), err
}
