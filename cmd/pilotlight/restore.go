package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func addRestoreFlags(flags *pflag.FlagSet, opts *bootstrap.RestoreOptions) {
	flags.BoolVar(&opts.Skip, "no-restore", false, "start with empty volumes, in place of those in the backup")
	flags.StringVar(&opts.From, "restore-from", "", "the `cluster` whose data to restore, if several have written to the store")
	flags.StringArrayVar(&opts.Folders, "restore-folder", nil, "the `NODE:PATH` of the folder that a claim gets, if several have survived; may be repeated")
}

func backupRestoreCommand(a *app) *cobra.Command {
	var opts bootstrap.RestoreBackupOptions
	var result bootstrap.Result
	cmd := &cobra.Command{
		Use:   "restore NAMESPACE[/CLAIM]",
		Short: "Put a snapshot's files back into a living claim",
		Long: `Stops the pods that use the claim, takes a snapshot of what it holds, replaces
that with the files of the chosen snapshot, and starts the pods again. With only
a namespace, it does so for each claim there that has a snapshot.

It asks first. If it is stopped, the pods stay stopped, and the same command
finishes the job. After a disaster you do not need it: pilotlight up restores.`,
		Example: `  # The last backup
  pilotlight backup restore photos/library

  # A whole namespace as it was on a day, in a script
  pilotlight backup restore photos --at 2026-05-17 --yes`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			opts.Events, opts.Target, opts.Choose = a.ui.Event, args[0], a.chooser(cmd.Flags())
			if yes, _ := cmd.Flags().GetBool("yes"); a.mayAsk(cmd.Flags()) {
				opts.Confirm = a.confirmRestore
			} else if !yes && !opts.DryRun {
				return report.BadUsage("there is no terminal to ask on before replacing the files of "+opts.Target, "add --yes, or see which claims it concerns with --dry-run")
			}
			result, err = bootstrap.RestoreBackup(cmd.Context(), opts)
			if a.output != outputText {
				return err
			}
			a.ui.Close()
			if opts.DryRun && err == nil {
				a.ui.Plan(result.Changes, true)
				a.ui.Println("This was a dry run: nothing was written, and the store was not read.")
			} else if err == nil {
				a.ui.Println("The data of " + opts.Target + " is restored.")
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.At, "at", "", "restore the last snapshot up to this `time`, or the one with this ID (default the latest)")
	flags.StringVar(&opts.From, "from", "", "the `cluster` whose snapshots to take (default this one, and those that it was rebuilt from)")
	addClusterFlags(flags, &opts.Cluster)
	addRunFlags(flags, &opts.RunOptions)
	flags.Bool("yes", false, "ask no question")
	a.addOutput(cmd, resultDocument(&result))
	return cmd
}

func (a *app) confirmRestore(ctx context.Context, claims []string) error {
	agreed, err := a.ui.Confirm(ctx, "  "+strings.Join(claims, "\n  ")+`
The pods that use these claims stop meanwhile. What the claims hold now is saved as a snapshot first.
Replace their files?`)
	if err == nil && !agreed {
		return report.Errorf(report.Refused, "not confirmed, so nothing was restored").WithHint("answer y, or add --yes")
	}
	return err
}

// chooser is nil where no question may be asked. It has no default answer.
func (a *app) chooser(flags *pflag.FlagSet) bootstrap.Chooser {
	if !a.mayAsk(flags) {
		return nil
	}
	return func(ctx context.Context, question string, answers []string) (int, error) {
		for i, answer := range answers {
			question += fmt.Sprintf("\n  %d) %s", i+1, answer)
		}
		for question += "\n"; ; question = "" {
			answer, err := a.ui.Ask(ctx, fmt.Sprintf("%sYour choice [1-%d]:", question, len(answers)))
			if err != nil {
				return 0, err
			}
			if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(answers) {
				return n - 1, nil
			}
		}
	}
}
