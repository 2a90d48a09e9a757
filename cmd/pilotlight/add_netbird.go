package main

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/manifests"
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

// netBirdFlags are the flags of the NetBird add-on.
type netBirdFlags struct {
	opts    bootstrap.NetBirdOptions
	keyFile string
}

func (f *netBirdFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.keyFile, "netbird-api-key-file", "", "a `file` with a NetBird API key, to add its operator (or set NB_API_KEY)")
	flags.StringVar(&f.opts.ManagementURL, "netbird-management-url", "", "NetBird's `address` (default "+manifests.DefaultNetBirdManagementURL+")")
	flags.StringVar(&f.opts.Chart, "netbird-chart", "", "the NetBird chart's `address` (default "+manifests.DefaultNetBirdChart+")")
	flags.StringVar(&f.opts.Version, "netbird-version", "", "the NetBird chart's `version` (default git's, or "+manifests.DefaultNetBirdVersion+")")
	flags.StringVar(&f.opts.Zone, "netbird-zone", "", "a DNS `domain` under which the NetBird network reaches this cluster, such as home.internal")
	flags.StringSliceVar(&f.opts.AllowGroups, "netbird-allow-group", nil, "the NetBird `groups` whose peers may connect")
	flags.BoolVar(&f.opts.Prune, "netbird-prune", false, "fail, rather than warn, if what a rebuild left in NetBird cannot be deleted")
}

func (f *netBirdFlags) read(a *app) (_ bootstrap.NetBirdOptions, err error) {
	opts := f.opts
	opts.APIKey, err = a.readToken("netbird-api-key-file", f.keyFile, "NB_API_KEY")
	return opts, err
}
