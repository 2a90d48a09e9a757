package restore

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/job"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Proof is a trial of the backups, on a cluster that is to keep nothing of them.
type Proof struct {
	Cluster *kube.Client
	Events  report.Sink
	Stores  *store.Config
	// Namespace is where its Jobs run.
	Namespace string
	// From and Choose are as in Options.
	From   string
	Choose Chooser
}

// Run restores each volume that a rebuild would into a pod's own folder, which
// goes with the pod, and reads the saved Secrets without applying them. It
// writes nothing to a store. One volume at a time needs no more disk than the largest.
func (p Proof) Run(ctx plan.WriteContext) (proven, broken []report.Rehearsed, _ error) {
	from := stores{Config: p.Stores, namespace: p.Namespace}
	from.Conceal(p.Events)
	all, err := from.read(ctx, p.Cluster, p.Events)
	if err != nil {
		return nil, nil, err
	}
	c, _, err := all.narrow(ctx, source{flag: "--restore-from", wanted: p.From, name: p.Stores.ClusterName, choose: p.Choose})
	if err != nil {
		return nil, nil, err
	}
	var errs []error
	try := func(ref report.Ref, title string, snapshot backup.Snapshot, restore func(backup.Store) (string, error)) {
		_ = p.Events.Track(title, func() (detail string, err error) { // Its error is noted within.
			origin, err := from.named(c.storeOf[snapshot.ID])
			if err == nil {
				detail, err = restore(origin)
			}
			if err != nil {
				broken, errs = append(broken, report.Rehearsed{Ref: ref, Reason: err.Error()}), append(errs, fmt.Errorf("cannot restore the %s: %w", ref, err))
			} else {
				proven = append(proven, report.Rehearsed{Ref: ref, Reason: detail})
			}
			return detail, err
		})
	}

	for _, name := range c.Claims() {
		snapshot, found := c.Of(name.Namespace, name.Name).Latest()
		if !found || ctx.Err() != nil {
			continue
		}
		title := "Try to restore " + name.String()
		try(hold.Claim{Namespace: name.Namespace, Name: name.Name}.Ref(), title, snapshot, func(origin backup.Store) (string, error) {
			work := from.job(origin.Restore(backup.RestoreOptions{Snapshot: snapshot, Target: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}))
			work.OnLine = showProgress(p.Events, title, snapshot)
			lines, runErr := job.Run(ctx, p.Cluster, work)
			_, err := backup.ReadRestore(lines)
			return describe(snapshot), explained(err, runErr)
		})
	}
	if snapshot, found := c.LatestSecrets(); found && ctx.Err() == nil {
		try(report.Ref{Kind: "Backup", Name: "secrets"}, "Try to read the saved Secrets", snapshot, func(origin backup.Store) (string, error) {
			secrets, err := origin.Secrets(snapshot, from.runner(ctx, p.Cluster))
			return report.Quantity(len(secrets), "Secret") + " from " + report.Stamp(snapshot.Time), err
		})
	}
	if len(proven)+len(broken) == 0 && ctx.Err() == nil {
		errs = append(errs, report.Errorf(report.Failed, "the store %s has no snapshot to restore", from.Current).WithHint("run `pilotlight backup now` on the real cluster"))
	}
	return proven, broken, errors.Join(append(errs, ctx.Err())...)
}
