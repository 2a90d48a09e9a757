package main

import (
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func addClusterFlags(flags *pflag.FlagSet, opts *bootstrap.ClusterOptions) {
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default the one that kubectl uses, or else k3s's own)")
	flags.StringVar(&opts.Context, "context", "", "the `name` of the kubeconfig's context (default its current one)")
}

func addRunFlags(flags *pflag.FlagSet, opts *bootstrap.RunOptions) {
	flags.BoolVar(&opts.DryRun, "dry-run", false, "show the changes with their diffs, and write nothing")
	flags.DurationVar(&opts.Timeout, "timeout", bootstrap.DefaultTimeout, "how long the whole command may take")
}
