package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

func addNetBirdCommand(a *app) *cobra.Command {
	var flags netBirdFlags
	var clusterName string
	cmd := &cobra.Command{
		Use:   "netbird",
		Short: "The NetBird operator, to reach the cluster from a NetBird network",
		Long: `Tries the API key on the management server, and commits the NetBird operator with
the key encrypted. With --netbird-zone and --netbird-allow-group it also sets up a DNS
zone, one routing peer and an access policy, and publishes the Kubernetes API.

"pilotlight up" takes the same flags.`,
		Example: `  # Reach the cluster from the peers of the group admins
  pilotlight add netbird --netbird-api-key-file key.txt --netbird-zone home.internal --netbird-allow-group admins

  # Replace a key that has expired
  pilotlight add netbird --netbird-api-key-file new-key.txt --update`,
		Args: cobra.NoArgs,
	}
	flags.add(cmd.Flags())
	cmd.Flags().StringVar(&clusterName, "cluster-name", "", "the cluster's `name` in NetBird (default the path's last element)")
	return a.runsAmendment(cmd, func(ctx context.Context, _ []string, opts bootstrap.AmendOptions) (bootstrap.Result, error) {
		netBird, err := flags.read(a)
		if err != nil {
			return bootstrap.Result{}, err
		}
		return bootstrap.AddNetBird(ctx, bootstrap.AddNetBirdOptions{AmendOptions: opts, NetBird: netBird, ClusterName: clusterName})
	})
}
