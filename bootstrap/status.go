package bootstrap

import (
	"context"
	"errors"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/builtin"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/backups"
	"github.com/pilotlight-sh/pilotlight/internal/steps/outlook"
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
	cluster, err := kube.Connect(ctx, opts.Cluster.config(opts.Events))
	if err != nil {
		return ClusterStatus{}, err
	}
	look := ready.Observe
	if opts.Watch {
		look = ready.Follow
	}
	head := func(ctx context.Context) (string, error) { return live.BranchHead(ctx, cluster) }
	status, err := look(ctx, cluster.RESTConfig(), ready.Options{Events: opts.Events, Head: head})
	var backupErr error
	if err == nil && !opts.Watch {
		backupErr = backups.AddToStatus(ctx, cluster, &status, opts.Events)
		outlook.Add(ctx, cluster, &status, builtin.All(netbird.Wanted{}), opts.Events)
	}
	addHolds(ctx, cluster, &status, opts.Events)
	if err == nil && !status.Ready {
		err = report.Errorf(report.NotReady, "the cluster is not ready, because of %s", status.Causes[0].Ref)
	}
	return status, errors.Join(err, backupErr)
}
