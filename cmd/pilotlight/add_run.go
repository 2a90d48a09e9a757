package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

// amendJob is the work of a command that commits to a cluster which is up.
type amendJob func(ctx context.Context, args []string, opts bootstrap.AmendOptions) (bootstrap.Result, error)

// runsAmendment gives cmd the common flags after its own, -o, and a RunE that
// does job and prints its result.
func (a *app) runsAmendment(cmd *cobra.Command, job amendJob) *cobra.Command {
	return a.runsAmendmentWith(cmd, &amendFlags{}, job)
}

func (a *app) runsAmendmentWith(cmd *cobra.Command, flags *amendFlags, job amendJob) *cobra.Command {
	var result bootstrap.Result
	flags.add(cmd.Flags())
	cmd.Flags().BoolVar(&flags.opts.NoRestart, "no-restart", false, "leave running the pods that have read a Secret's old value")
	a.addOutput(cmd, resultDocument(&result))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := flags.read(cmd.Context(), a)
		if err != nil {
			return err
		}
		started := time.Now()
		result, err = job(cmd.Context(), args, opts)
		if a.output == outputText {
			a.ui.Close()
			printAmendment(a.ui, opts, result, err, time.Since(started))
		}
		return err
	}
	return cmd
}

func printAmendment(out *ui.UI, opts bootstrap.AmendOptions, result bootstrap.Result, err error, took time.Duration) {
	out.Plan(result.Changes, opts.DryRun || opts.Update)
	if err != nil || opts.DryRun || !result.Ready || opts.Wait == bootstrap.WaitFlux {
		printOutcome(out, bootstrap.UpOptions{RunOptions: opts.RunOptions, Update: opts.Update, Wait: opts.Wait}, result, err, took)
		return
	}
	done := "Nothing to commit."
	if result.Commit != "" {
		done = fmt.Sprintf("Pushed %.8s.", result.Commit)
	}
	out.Println(fmt.Sprintf("%s Applied and ready%s, after %s.", done, atCommit(result), took.Round(100*time.Millisecond)))
}
