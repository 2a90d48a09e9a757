package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func adoptCommand(a *app) *cobra.Command {
	var flags adoptFlags
	result := bootstrap.AdoptResult{Gaps: []bootstrap.Gap{}, Changes: []bootstrap.Change{}}
	cmd := &cobra.Command{
		Use:   "adopt [NAMESPACE/SECRET...]",
		Short: "Commit, encrypted, what the cluster has and a rebuild would lack",
		Long: `Compares the living cluster with git. It commits the Secrets, ConfigMaps and
Namespaces that were made by hand, and the keys that open other secrets: those of
Sealed Secrets, a PGP key, and the login of a secret store. pilotlight up creates
them again, before Flux starts. No object of the cluster is changed.

With names, it commits only those Secrets or ConfigMaps. Workloads, Helm releases
and node labels that git lacks are only listed.

With --server and --agent, it also lists those hosts in git, with the version and
the settings of the k3s that they run, so that pilotlight up can install it again.
It only reads the hosts.`,
		Example: `  # See what a rebuild would lack
  pilotlight adopt --dry-run

  pilotlight adopt
  pilotlight adopt media/plex-claim
  pilotlight adopt --server pi@one.local --agent pi@two.local`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := flags.read(cmd.Context(), a)
			if err != nil {
				return err
			}
			opts.Names = args
			if result, err = bootstrap.Adopt(cmd.Context(), opts); a.output == outputText {
				a.ui.Close()
				a.ui.Gaps(result.Gaps)
				a.ui.Plan(result.Changes, opts.DryRun)
				if err == nil {
					a.ui.Println(adoptionSummary(result, opts.DryRun))
				}
			}
			a.adviseToPull(opts.Repository, result.Commit)
			return err
		},
	}
	cmd.Flags().SortFlags = false
	flags.repository.add(cmd.Flags())
	flags.keys.add(cmd.Flags())
	flags.hosts.add(cmd.Flags())
	addClusterFlags(cmd.Flags(), &flags.opts.Cluster)
	addRunFlags(cmd.Flags(), &flags.opts.RunOptions)
	cmd.Flags().Bool("yes", false, "accept the keys of an SSH host that is not known yet")
	a.addOutput(cmd, func(errorText string) any {
		return struct {
			bootstrap.AdoptResult
			Error string `json:"error"`
		}{result, errorText}
	})
	return cmd
}

type adoptFlags struct {
	opts       bootstrap.AdoptOptions
	repository repositoryFlags
	keys       keyFlags
	hosts      hostFlags
}

func (f *adoptFlags) read(ctx context.Context, a *app) (bootstrap.AdoptOptions, error) {
	opts := f.opts
	opts.Events = a.ui.Event
	var repositoryErr, keysErr, hostsErr error
	opts.Repository, repositoryErr = f.repository.read(a)
	opts.Keys, keysErr = f.keys.read(ctx, a)
	opts.Hosts, hostsErr = f.hosts.read(a)
	err := errors.Join(repositoryErr, keysErr, hostsErr)
	switch {
	case err != nil:
	case len(opts.Hosts.Servers) > 0: // The kubeconfig's cluster may be another.
		var found bootstrap.Found
		found, err = bootstrap.FindRepository(ctx, bootstrap.FindOptions{Repository: opts.Repository, NoCluster: true, Events: a.ui.Event})
		opts.Repository = found.Repository
	default:
		opts.Repository, err = a.findRepository(ctx, opts.Repository, opts.Cluster)
	}
	return opts, err
}

func adoptionSummary(result bootstrap.AdoptResult, dryRun bool) string {
	switch {
	case result.Commit != "":
		return fmt.Sprintf("Pushed %.8s. On a rebuild, `pilotlight up` puts back what it holds before Flux starts.", result.Commit)
	case dryRun && len(result.Changes) > 0:
		return "This was a dry run: nothing was written."
	case len(result.Gaps) > 0:
		return "Nothing to commit."
	}
	return "Nothing to adopt: git has the cluster's Secrets, ConfigMaps, Namespaces and workloads."
}
