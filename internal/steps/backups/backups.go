// Package backups is the day-to-day of a cluster's backups: it takes one, lists
// them and verifies them. It needs neither git nor a key, since the cluster has
// the store's password. Nothing here holds the Lease, for it may take hours.
package backups

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/job"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Runner runs the backup's Jobs in a cluster, and shows their progress.
type Runner struct {
	Cluster *kube.Client
	Events  report.Sink
}

// step is a command that does its work in Jobs, on a cluster that has a backup.
type step func(plan.WriteContext, Runner, *store.Config) error

func (step) Edit(context.Context, pipeline.View, *draft.Draft) error { return nil }

func (work step) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	cluster, err := view.OpenCluster()
	if err != nil {
		return nil, err
	}
	config, err := store.InCluster(ctx, cluster)
	if err != nil || config == nil {
		return nil, cmp.Or(err, store.NotSetUp())
	}
	events := view.Run().Sink
	config.Conceal(events)
	return plan.Plan{{Apply: func(ctx plan.WriteContext) error { return work(ctx, Runner{cluster, events}, config) }}}.In(plan.Readiness), nil
}

// Run shows a task under a title. read is given its log, and returns the detail that it ends with.
func (r Runner) Run(ctx plan.WriteContext, title string, task backup.Task, read func(lines []string) (string, error)) error {
	return r.run(ctx, title, job.Job{Manifest: task.Job, SecretName: task.SecretName, Secret: task.Secret}, read)
}

func (r Runner) run(ctx plan.WriteContext, title string, j job.Job, read func(lines []string) (string, error)) error {
	j.OnLine = func(line string) bool {
		progress, moved := backup.ReadProgress(line)
		if moved {
			r.Events.Send(report.Task{Title: title, State: report.Running, Detail: describe(progress)})
		}
		return moved
	}
	return r.Events.Track(title, func() (string, error) {
		lines, runErr := job.Run(ctx, r.Cluster, j)
		detail, err := read(lines)
		// A script that has had its say knows more than the Job's exit status.
		if _, unsaid := backup.ReadReport(lines); unsaid != nil && backup.CauseOf(err) == "" {
			return detail, cmp.Or(runErr, err)
		}
		return detail, cmp.Or(err, runErr)
	})
}

var stages = map[string]string{
	"secrets":          "saving the Secrets",
	"pruning":          "removing old snapshots",
	"verifying":        "reading",
	"waiting-for-lock": "waiting for another program's lock on the repository",
	"waiting-for-run":  "waiting for an earlier backup to finish",
}

func describe(p backup.Progress) string {
	text := cmp.Or(stages[p.Stage], p.Stage)
	if p.Claim != "" {
		text += " " + p.Claim
	}
	switch {
	case p.Total > 0:
		text += fmt.Sprintf(", %d%% of %s", 100*p.Done/p.Total, report.Size(p.Total))
	case p.Stage == "verifying" && p.Done > 0:
		text += ", " + report.Size(p.Done) + " so far"
	}
	return text
}

// Verify reads back all the data in the current store, and notes its address.
func Verify(address *string) pipeline.Step {
	return step(func(ctx plan.WriteContext, r Runner, config *store.Config) error {
		*address = config.Current.String()
		return r.Run(ctx, "Verify "+*address, config.Open(config.Current).Verify(backup.VerifyOptions{}), func(lines []string) (string, error) {
			return "", backup.ReadVerify(lines)
		})
	})
}
