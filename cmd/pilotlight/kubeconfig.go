package main

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func kubeconfigCommand(a *app) *cobra.Command {
	var opts bootstrap.KubeconfigOptions
	var hosts hostFlags
	var repository repositoryFlags
	result := bootstrap.KubeconfigResult{Changes: []bootstrap.Change{}}
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Fetch the cluster's kubeconfig from a server, as on a new laptop",
		Long: `Logs in to a k3s server over SSH, and adds the cluster to your kubeconfig as a
context, with an address that this machine can reach. The server is the one of
--server, or else the first of those in git that answers.

Your other contexts stay as they are, and so does the choice of the current one.`,
		Example: `  pilotlight kubeconfig --server pi@one.local
  pilotlight kubeconfig --url https://github.com/OWNER/fleet
  pilotlight kubeconfig --kubeconfig ./home.yaml     # in a clone, into a file of its own`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var hostsErr error
			opts.Events = a.ui.Event
			opts.Hosts, hostsErr = hosts.read(a)
			opts.Repository, err = repository.read(a)
			if err = errors.Join(hostsErr, err); err != nil {
				return err
			}
			if result, err = bootstrap.Kubeconfig(cmd.Context(), opts); a.output == outputText {
				a.ui.Close()
				if a.ui.Plan(result.Changes, opts.DryRun); err == nil {
					a.ui.Println(kubeconfigSummary(result, opts.DryRun))
				}
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	hosts.add(flags)
	flags.StringVar(&opts.Cluster.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` to add the cluster to (default the one that kubectl uses)")
	flags.StringVar(&opts.Cluster.Context, "context", "", "the `name` of the new context (default that of the cluster's folder)")
	repository.add(flags)
	addRunFlags(flags, &opts.RunOptions)
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			bootstrap.KubeconfigResult
			Error string `json:"error"`
		}{result, errorText}
	})
	return cmd
}

func kubeconfigSummary(result bootstrap.KubeconfigResult, dryRun bool) string {
	if dryRun && len(result.Changes) > 0 {
		return "This was a dry run: nothing was written."
	}
	text := fmt.Sprintf("The context %s of %s reaches the cluster at %s.", result.Context, result.File, result.Server)
	if !result.Current {
		text += "\nAnother context is the current one. To switch, run `kubectl config use-context " + quote(runtime.GOOS, result.Context) + "`."
	}
	return text
}
