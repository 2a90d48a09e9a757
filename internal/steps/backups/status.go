package backups

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/backup/coverage"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// AddToStatus says where the claims stand. It fails if the last backup has, or if one is overdue.
func AddToStatus(ctx context.Context, cluster *kube.Client, status *report.Snapshot, events report.Sink) error {
	if rehearsal, _ := live.IsRehearsal(ctx, cluster); rehearsal { // What cannot be read marks nothing.
		return nil
	}
	present, err := coverage.Read(ctx, cluster)
	switch {
	case err != nil && present.CronJob != nil:
		return err
	case err != nil:
		events.Say(report.Debug, "cannot tell whether the claims are backed up: %v", err)
		return nil
	}
	if backups := present.Backups(); present.CronJob != nil || len(backups.Claims) > 0 {
		status.Backups = &backups
	}
	return present.Err()
}
