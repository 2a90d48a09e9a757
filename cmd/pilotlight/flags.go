package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func addClusterFlags(flags *pflag.FlagSet, opts *bootstrap.ClusterOptions) {
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default KUBECONFIG, ~/.kube/config, then k3s's own)")
	flags.StringVar(&opts.Context, "context", "", "the `name` of the kubeconfig's context (default its current one)")
}

func addRunFlags(flags *pflag.FlagSet, opts *bootstrap.RunOptions) {
	flags.BoolVar(&opts.DryRun, "dry-run", false, "show the changes with their diffs, and write nothing")
	flags.DurationVar(&opts.Timeout, "timeout", bootstrap.DefaultTimeout, "how long the whole command may take")
}

// amendFlags are the flags of the commands that commit to a cluster which is up.
type amendFlags struct {
	opts       bootstrap.AmendOptions
	repository repositoryFlags
	keys       keyFlags
}

func (f *amendFlags) add(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.repository.add(flags)
	f.keys.add(flags)
	addClusterFlags(flags, &f.opts.Cluster)
	flags.StringVar(&f.opts.AddonsDir, "addons-dir", "", "the `folder` for add-ons (default <path>/addons)")
	addRunFlags(flags, &f.opts.RunOptions)
	flags.BoolVar(&f.opts.Update, "update", false, "commit the options that disagree with git")
	flags.StringVar((*string)(&f.opts.Wait), "wait", string(bootstrap.WaitTree), "`what` to wait for: tree, flux, none")
	flags.Bool("yes", false, "ask no question")
}

func (f *amendFlags) read(ctx context.Context, a *app) (bootstrap.AmendOptions, error) {
	opts := f.opts
	opts.Events = a.ui.Event
	var repositoryErr, keysErr error
	opts.Repository, repositoryErr = f.repository.read(a)
	opts.Keys, keysErr = f.keys.read(ctx, a)
	err := errors.Join(repositoryErr, keysErr)
	if flags := f.repository.flags; err == nil && opts.Repository.URL == "" && a.mayAsk(flags) {
		err = a.askForRepository(flags, &opts)
	}
	return opts, err
}
