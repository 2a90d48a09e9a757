package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

// amendFlags are the flags of the commands that commit to a cluster which is up.
type amendFlags struct {
	opts       bootstrap.AmendOptions
	repository repositoryFlags
	keys       keyFlags
	// clusterIsOptional lets the command work on git alone.
	clusterIsOptional bool
}

func (f *amendFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.repository.add(flags)
	f.keys.add(flags)
	f.addCluster(flags)
	flags.StringVar(&f.opts.AddonsDir, "addons-dir", "", "the `folder` for add-ons (default <path>/addons)")
	addRunFlags(flags, &f.opts.RunOptions)
	flags.BoolVar(&f.opts.Update, "update", false, "commit the options that disagree with git")
	flags.StringVar((*string)(&f.opts.Wait), "wait", string(bootstrap.WaitTree), "`what` to wait for: tree, flux, none")
	flags.Bool("yes", false, "ask no question")
}

func (f *amendFlags) addCluster(flags *pflag.FlagSet) {
	addClusterFlags(flags, &f.opts.Cluster)
	if f.clusterIsOptional {
		flags.BoolVar(&f.opts.NoCluster, "no-cluster", false, "work on git alone, as is done anyway when no cluster answers")
	}
}

func (f *amendFlags) read(ctx context.Context, a *app) (bootstrap.AmendOptions, error) {
	opts := f.opts
	opts.Events = a.ui.Event
	var repositoryErr, keysErr error
	opts.Repository, repositoryErr = f.repository.read(a)
	opts.Keys, keysErr = f.keys.read(ctx, a)
	err := errors.Join(repositoryErr, keysErr)
	switch {
	case err != nil:
	case f.clusterIsOptional:
		err = a.findWithOrWithoutCluster(ctx, &opts)
	default:
		opts.Repository, err = a.findRepository(ctx, opts.Repository, opts.Cluster)
	}
	if flags := f.repository.flags; err == nil && opts.Repository.URL == "" && a.clusterFault == nil && a.mayAsk(flags) {
		err = a.askForRepository(flags, &opts)
	}
	return opts, err
}

// amendJob is the work of a command that commits to a cluster which is up.
type amendJob func(ctx context.Context, args []string, opts bootstrap.AmendOptions) (bootstrap.Result, error)

// runsAmendment gives cmd the common flags after its own, -o, and a RunE that
// does job and prints its result.
func (a *app) runsAmendment(cmd *cobra.Command, job amendJob) *cobra.Command {
	return a.runsAmendmentWith(cmd, &amendFlags{}, job)
}

// runsOnGit is runsAmendment for a command that also works with no cluster.
func (a *app) runsOnGit(cmd *cobra.Command, job amendJob) *cobra.Command {
	return a.runsAmendmentWith(cmd, &amendFlags{clusterIsOptional: true}, job)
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
		a.adviseToPull(opts.Repository, result.Commit)
		return err
	}
	return cmd
}

func printAmendment(out *ui.UI, opts bootstrap.AmendOptions, result bootstrap.Result, err error, took time.Duration) {
	out.Plan(result.Changes, opts.DryRun || opts.Update)
	switch {
	case err != nil || opts.DryRun:
	case opts.NoCluster && result.Commit != "":
		out.Println(fmt.Sprintf("Pushed %.8s. No cluster was asked: Flux applies it when it next reads git, and running pods keep old values until they restart.", result.Commit))
		return
	case len(result.Changes) == 0 && !result.Ready && !result.WasBehind:
		out.Println("Nothing to commit.")
		return
	}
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
