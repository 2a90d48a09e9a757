package backups

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/coverage"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/job"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Taken is what a backup has saved or, in a dry run, where the claims stand.
type Taken struct {
	report.Backups
	// Secrets counts those that were saved.
	Secrets int `json:"secrets"`
	// Changes has the Job.
	Changes []report.Change `json:"changes"`
}

// Now is the step that takes a backup.
type Now struct{ Taken *Taken }

// Edit leaves git alone.
func (Now) Edit(context.Context, pipeline.View, *draft.Draft) error { return nil }

// Plan plans one run of the add-on's CronJob.
func (n Now) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	changes, err := step(func(ctx plan.WriteContext, r Runner, _ *store.Config) (err error) {
		*n.Taken, err = r.Take(ctx, "Take a backup", backup.NowOptions{})
		return err
	}).Plan(ctx, view)
	if err != nil || !view.Run().DryRun {
		return changes, err
	}
	cluster, _ := view.OpenCluster() // It has just been read.
	present, err := coverage.Read(ctx, cluster)
	*n.Taken = Taken{Backups: present.Backups(), Changes: []report.Change{Creation(backup.Namespace, backup.CronJob+"-now")}}
	return nil, err
}

// Creation is the write of a Job.
func Creation(namespace, name string) report.Change {
	return report.Change{Verb: report.Create, Ref: report.Ref{Kind: "Job", Namespace: namespace, Name: name}}
}

// Take runs the CronJob once. The Job goes on if the command is interrupted, and
// stays afterwards, since it holds the report that `status` reads.
func (r Runner) Take(ctx plan.WriteContext, title string, options backup.NowOptions) (Taken, error) {
	taken := Taken{Backups: report.Backups{Claims: []report.ClaimBackup{}}, Changes: []report.Change{}}
	present, err := coverage.Read(ctx, r.Cluster)
	if err != nil || present.CronJob == nil {
		return taken, cmp.Or(err, store.NotSetUp())
	}
	manifest := backup.Now(present.CronJob, options)
	manifest.Name = job.Name(manifest.GenerateName)
	taken.Schedule, taken.Changes = present.CronJob.Spec.Schedule, []report.Change{Creation(manifest.Namespace, manifest.Name)}

	err = r.run(ctx, title, job.Job{Manifest: manifest, Stays: true}, func(lines []string) (string, error) {
		run, err := backup.ReadReport(lines)
		if err != nil {
			return "", err
		}
		taken.Repository, taken.Secrets = run.Repository, run.Secrets
		earlier := present.Backups().Claims
		for _, claim := range sets.Map(run.Claims, stateOf) {
			// A run that cannot read the store does not know what it holds.
			if before, _ := sets.Find(earlier, func(c report.ClaimBackup) bool { return c.String() == claim.String() }); claim.Last.IsZero() {
				claim.Last, claim.Bytes = before.Last, before.Bytes
			}
			taken.Claims = append(taken.Claims, claim)
		}
		return taken.String(), run.Err()
	})
	if err == nil {
		if err := r.recheck(ctx); err != nil {
			r.Events.Say(report.Debug, "Flux notices the good backup in its own time: %v", err)
		}
	} else if ctx.Err() != nil {
		r.Events.Say(report.Info, "a backup that has started goes on in the cluster; `pilotlight status` shows how it ends")
	}
	return taken, err
}

// recheck has Flux look again at a failed watch of the CronJob, which it would do only after hours.
func (r Runner) recheck(ctx plan.WriteContext) error {
	const patience = 20 * time.Second
	ctx, cancel := plan.WithTimeout(ctx, patience)
	defer cancel()
	all, err := r.Cluster.List(ctx, flux.KustomizeAPI, flux.Kustomization, "")
	watch, failing := sets.Find(all, func(k *unstructured.Unstructured) bool {
		return k.GetLabels()[manifests.AddonLabel] == store.Addon && nested.Text(k, "spec", "healthChecks", "0", "kind") == store.CronJob.Kind && !kube.IsReady(k)
	})
	if !failing {
		return err
	}
	// The CronJob's status follows its Job's by a moment.
	err = r.Cluster.Await(ctx, "batch/v1", store.CronJob, func(cronJob *unstructured.Unstructured) (bool, error) {
		status := nested.Fields(nested.Map(cronJob, "status"))
		return !status.Time("lastSuccessfulTime").Before(status.Time("lastScheduleTime")), nil
	})
	token := time.Now().Format(time.RFC3339Nano)
	if err == nil {
		err = r.Cluster.MergePatch(ctx, flux.KustomizeAPI, kube.RefOf(watch), kube.Annotations(map[string]string{"reconcile.fluxcd.io/requestedAt": token}))
	}
	if err != nil {
		return err
	}
	return r.Cluster.Await(ctx, flux.KustomizeAPI, kube.RefOf(watch), func(k *unstructured.Unstructured) (bool, error) {
		return nested.Text(k, "status", "lastHandledReconcileAt") == token, nil
	})
}

var states = map[backup.State]report.BackupState{backup.Saved: report.BackupSaved, backup.Skipped: report.BackupSkipped, backup.Failed: report.BackupFailed}

func stateOf(c backup.ClaimReport) report.ClaimBackup {
	return report.ClaimBackup{Namespace: c.Namespace, Claim: c.Claim, State: states[c.State], Reason: c.Why(), Last: c.LastGood, Bytes: c.Bytes}
}

// String gives, say, "2 volumes (1.5 GiB) and 1 Secret".
func (t Taken) String() string {
	var volumes int
	var bytes int64
	for _, claim := range t.Claims {
		if claim.State == report.BackupSaved {
			volumes, bytes = volumes+1, bytes+claim.Bytes
		}
	}
	return fmt.Sprintf("%s (%s) and %s", report.Quantity(volumes, "volume"), report.Size(bytes), report.Quantity(t.Secrets, "Secret"))
}
