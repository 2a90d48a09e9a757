// Package status is the one look at a cluster that its owner needs. Start at Read.
package status

import (
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/backups"
	"github.com/pilotlight-sh/pilotlight/internal/steps/restore"
)

// Read gives the status and, unless all is well, an error. With watch, it
// sends each new one to the config's Events until the context ends.
func Read(ctx context.Context, config kube.Config, watch bool, addons []addon.Addon) (report.Snapshot, error) {
	cluster, err := kube.Connect(ctx, config)
	if err != nil {
		return report.Snapshot{}, err
	}
	look := ready.Observe
	if watch {
		look = ready.Follow
	}
	head := func(ctx context.Context) (string, error) { return live.BranchHead(ctx, cluster) }
	status, err := look(ctx, cluster.RESTConfig(), ready.Options{Events: config.Events, Head: head})
	var backupErr error
	if err == nil && !watch {
		backupErr = backups.AddToStatus(ctx, cluster, &status, config.Events)
		addOutlook(ctx, cluster, &status, addons, config.Events)
	}
	restore.AddHolds(ctx, cluster, &status, config.Events)
	if err == nil && !status.Ready {
		err = report.Errorf(report.NotReady, "the cluster is not ready, because of %s", status.Causes[0].Ref)
	}
	return status, errors.Join(err, backupErr)
}
