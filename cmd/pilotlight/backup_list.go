package main

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

func backupListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [NAMESPACE[/CLAIM]]",
		Short: "List the snapshots, and the claims that are not backed up",
		Long: `Reads the store, and shows one line for each claim that has snapshots. With a namespace
or a claim, it shows each snapshot. It ends with the claims that are not backed up, and why.`,
		Example: `  pilotlight backup list
  pilotlight backup list photos/library`,
		Args: cobra.MaximumNArgs(1),
	}
	opts, listing := addBackupFlags(cmd), bootstrap.BackupListing{Volumes: []bootstrap.BackedUpVolume{}, NotBackedUp: []bootstrap.ClaimBackup{}}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		opts.Events = a.ui.Event
		if listing, err = bootstrap.ListBackups(cmd.Context(), *opts, strings.Join(args, "")); err == nil && a.output == outputText {
			a.ui.Close()
			printListing(a.ui, listing, len(args) > 0)
		}
		return err
	}
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			bootstrap.BackupListing
			Error string `json:"error"`
		}{listing, errorText}
	})
	return cmd
}

func printListing(out *ui.UI, listing bootstrap.BackupListing, eachSnapshot bool) {
	switch {
	case len(listing.Volumes) == 0:
		out.Println("There is no snapshot of a volume.")
	case eachSnapshot:
		out.Columns(snapshotRows(listing.Volumes))
	default:
		out.Columns(volumeRows(listing.Volumes))
	}
	if len(listing.NotBackedUp) > 0 {
		out.Println("")
		out.Claims(listing.NotBackedUp)
	}
}

func volumeRows(volumes []bootstrap.BackedUpVolume) [][]string {
	rows := [][]string{{"CLAIM", "SNAPSHOTS", "OLDEST", "NEWEST", "SIZE"}}
	for _, volume := range volumes {
		oldest, newest := volume.Snapshots[0], volume.Snapshots[len(volume.Snapshots)-1]
		rows = append(rows, []string{
			volume.Namespace + "/" + volume.Claim, strconv.Itoa(len(volume.Snapshots)), report.Stamp(oldest.Time), report.Stamp(newest.Time), report.Size(newest.Bytes),
		})
	}
	return rows
}

func snapshotRows(volumes []bootstrap.BackedUpVolume) [][]string {
	rows := [][]string{{"CLAIM", "ID", "TIME", "SIZE"}}
	for _, volume := range volumes {
		for _, snapshot := range volume.Snapshots {
			size := report.Size(snapshot.Bytes)
			if snapshot.BeforeRestore {
				size += ", taken before a restore"
			}
			if snapshot.RetiredStore != "" {
				size += ", in the retired store " + snapshot.RetiredStore
			}
			rows = append(rows, []string{volume.Namespace + "/" + volume.Claim, snapshot.ID[:min(8, len(snapshot.ID))], report.Stamp(snapshot.Time), size})
		}
	}
	return rows
}
