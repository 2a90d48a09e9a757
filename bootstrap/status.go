package bootstrap

import (
	"context"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/builtin"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/status"
)

// ClusterStatus is the tree of Flux's objects, and why it is not ready.
type ClusterStatus = report.Snapshot

// StatusOptions are the options of Status.
type StatusOptions struct {
	Cluster ClusterOptions
	// Watch follows the cluster until the context ends or Timeout has passed.
	Watch bool
	// Timeout bounds the whole command. Zero means no limit.
	Timeout time.Duration
	// Events receives each new ClusterStatus of a Watch. It may be nil.
	Events func(Event)
}

// Status reads how far any cluster with Flux has come, and writes nothing. If
// the cluster is not ready, is behind its branch or can no longer read it, or if
// a backup has failed or is overdue, it returns the status and an error that says so.
func Status(ctx context.Context, opts StatusOptions) (ClusterStatus, error) {
	if opts.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, opts.Timeout)
		defer cancel()
	}
	return status.Read(ctx, opts.Cluster.config(opts.Events), opts.Watch, builtin.All(netbird.Wanted{}))
}
