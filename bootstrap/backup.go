package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/backups"
)

type (
	// Backup is what BackUp has saved, also when it failed.
	Backup = backups.Taken
	// BackupListing is what the stores hold, and which claims are not backed up.
	BackupListing = backups.Listing
	// BackedUpVolume is a claim's name, and its snapshots.
	BackedUpVolume = backups.Volume
	// ClaimBackup is where one claim stands with its backups.
	ClaimBackup = report.ClaimBackup
)

// BackupOptions are the options of BackUp, ListBackups and VerifyBackups, which
// need neither git nor a key. Timeout does not count the time in which data moves.
type BackupOptions struct {
	RunOptions
	Cluster ClusterOptions
}

func (o BackupOptions) execute(ctx context.Context, step pipeline.Step) error {
	_, err := newRun(o.RunOptions, o.Cluster).execute(ctx, func() []pipeline.Step { return []pipeline.Step{step} })
	return err
}

// BackUp takes a backup now, as the schedule would. It fails if a claim that
// should get a good snapshot gets none.
func BackUp(ctx context.Context, opts BackupOptions) (Backup, error) {
	taken := Backup{Backups: report.Backups{Claims: []ClaimBackup{}}, Changes: []Change{}}
	err := opts.execute(ctx, backups.Now{Taken: &taken})
	return taken, err
}

// ListBackups lists the good snapshots in the current and the retired stores, and
// writes to none of them. only is NAMESPACE, NAMESPACE/CLAIM, or empty for all.
func ListBackups(ctx context.Context, opts BackupOptions, only string) (BackupListing, error) {
	listing := BackupListing{Volumes: []BackedUpVolume{}, NotBackedUp: []ClaimBackup{}}
	err := opts.execute(ctx, backups.List(only, &listing))
	return listing, err
}

// VerifyBackups reads back all the data in the current store, and gives its address.
func VerifyBackups(ctx context.Context, opts BackupOptions) (address string, err error) {
	err = opts.execute(ctx, backups.Verify(&address))
	return address, err
}
