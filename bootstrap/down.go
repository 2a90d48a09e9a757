package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/steps/restore"
	"github.com/pilotlight-sh/pilotlight/internal/steps/uninstall"
)

// DownOptions are the options of Down.
type DownOptions struct {
	RunOptions
	Cluster ClusterOptions
	// Confirm is called before the first write, with a description of the
	// cluster. An error from it ends the command. If it is nil, nobody is asked.
	Confirm func(ctx context.Context, cluster string, changes []Change) error
}

// Down removes Flux and its operator, however they were installed. Workloads,
// Namespaces, Secrets, other Helm releases and git stay, and Up adopts them
// again. It needs no controller to be alive, and carries on where an earlier
// run stopped.
func Down(ctx context.Context, opts DownOptions) (Result, error) {
	r := newRun(opts.RunOptions, opts.Cluster)
	r.Confirm = opts.Confirm
	result, err := r.execute(ctx, func() []pipeline.Step { return []pipeline.Step{restore.Lift{}, uninstall.Step{}} })
	result.Ready = err == nil && !opts.DryRun
	return result, err
}
