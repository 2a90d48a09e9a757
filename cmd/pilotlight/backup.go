package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func backupCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Take, list, verify and restore backups of the volumes",
		Long: `Works with the backups that "pilotlight add backup" has set up. They run on their schedule,
and "pilotlight up" restores them on a rebuild, so none of these commands has to be run.

They need only the cluster: a pod there does the work, with restic.`,
		Example: `  pilotlight backup now
  pilotlight backup list`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(backupNowCommand(a), backupListCommand(a), backupVerifyCommand(a), backupRestoreCommand(a))
	return cmd
}

// addBackupFlags gives the options that the flags fill in.
func addBackupFlags(cmd *cobra.Command) *bootstrap.BackupOptions {
	opts, flags := &bootstrap.BackupOptions{}, cmd.Flags()
	flags.SortFlags = false
	addClusterFlags(flags, &opts.Cluster)
	flags.DurationVar(&opts.Timeout, "timeout", bootstrap.DefaultTimeout, "how long the command may take, not counting the time in which data moves")
	return opts
}

func backupNowCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "now",
		Short: "Take a backup now",
		Long: `Takes the same backup as the schedule does, and shows what became of each claim. It fails
if a claim that should get a good snapshot gets none. After Ctrl-C, the backup goes on in the cluster.`,
		Example: `  # Before an upgrade
  pilotlight backup now`,
		Args: cobra.NoArgs,
	}
	opts, taken := addBackupFlags(cmd), bootstrap.Backup{Changes: []bootstrap.Change{}}
	taken.Claims = []bootstrap.ClaimBackup{}
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "show where each claim stands, and take no backup")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		opts.Events = a.ui.Event
		if taken, err = bootstrap.BackUp(cmd.Context(), *opts); a.output != outputText {
			return err
		}
		a.ui.Close()
		a.ui.Claims(taken.Claims)
		if err == nil && opts.DryRun {
			a.ui.Plan(taken.Changes, false)
			a.ui.Println("This was a dry run: nothing was written.")
		} else if err == nil {
			a.ui.Println(fmt.Sprintf("Saved %s to %s.", taken, taken.Repository))
		}
		return err
	}
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			bootstrap.Backup
			Error string `json:"error"`
		}{taken, errorText}
	})
	return cmd
}

func backupVerifyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Read all the backups back, and fail if any is damaged",
		Long: `Downloads everything in the store, in a pod, and checks it against its checksums.
That takes as long as a restore of all snapshots would, and your provider may charge for the traffic.`,
		Example: `  pilotlight backup verify`,
		Args:    cobra.NoArgs,
	}
	opts, address := addBackupFlags(cmd), ""
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		opts.Events = a.ui.Event
		if address, err = bootstrap.VerifyBackups(cmd.Context(), *opts); err == nil && a.output == outputText {
			a.ui.Close()
			a.ui.Println("All the data in " + address + " was read back, and is sound.")
		}
		return err
	}
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			Repository string `json:"repository"`
			Error      string `json:"error"`
		}{address, errorText}
	})
	return cmd
}
