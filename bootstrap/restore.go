package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/steps/restore"
)

// Chooser asks the user to pick one of some answers, and gives its index.
type Chooser = restore.Chooser

// RestoreOptions say which data Up brings back. The zero value restores all of it.
type RestoreOptions struct {
	// Skip starts new claims empty, and ends the holds of restores that are not finished.
	Skip bool
	// From names the cluster whose snapshots are restored, by its name or the start
	// of its UID. It is needed only if several have written to the store.
	From string
	// Folders settle which of several folders that have survived on the nodes a
	// claim gets, each as NODE:PATH.
	Folders []string
	// Choose, if set, is asked what From and Folders leave open. Otherwise Up refuses.
	Choose Chooser
}

func (r *run) restoreStep(opts RestoreOptions, survivors func(context.Context) ([]machine.Folder, error)) pipeline.Step {
	if opts.Skip {
		return restore.Lift{}
	}
	return restore.Step(restore.Options{From: opts.From, Folders: opts.Folders, Choose: opts.Choose, Survivors: survivors, AwaitTree: r.outcome.AwaitTree})
}

// RestoreBackupOptions are the options of RestoreBackup.
type RestoreBackupOptions struct {
	RunOptions
	Cluster ClusterOptions
	// Target is NAMESPACE or NAMESPACE/CLAIM.
	Target string
	// At is a time or the start of a snapshot's ID. Empty is the latest snapshot.
	At string
	// From and Choose are as in RestoreOptions.
	From   string
	Choose Chooser
	// Confirm is called before any app is stopped, with a sentence for each claim.
	// An error from it ends the command. If it is nil, nobody is asked.
	Confirm func(ctx context.Context, claims []string) error
}

// RestoreBackup gives living claims the files of a snapshot. It stops their pods,
// takes a snapshot of what they hold, restores, and starts the pods again. If it
// is stopped, the pods stay stopped, and the same call finishes the job.
func RestoreBackup(ctx context.Context, opts RestoreBackupOptions) (Result, error) {
	r := newRun(opts.RunOptions, opts.Cluster)
	step, err := restore.Replace(restore.ReplaceOptions{Target: opts.Target, At: opts.At, From: opts.From, Choose: opts.Choose, Confirm: opts.Confirm})
	r.note(err)
	result, err := r.execute(ctx, func() []pipeline.Step { return []pipeline.Step{step} })
	result.Ready = err == nil && !opts.DryRun
	return result, err
}
