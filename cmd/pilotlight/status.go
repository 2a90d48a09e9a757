package main

import (
	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func statusCommand(a *app) *cobra.Command {
	var opts bootstrap.StatusOptions
	var status bootstrap.ClusterStatus
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether the cluster is ready, root causes first",
		Long: `Shows the tree of sources, Kustomizations and HelmReleases of any cluster with
Flux, after the root causes of whatever is not ready. It writes nothing.

Every workload that Flux applied has to be up. If the git host can be reached, the
branch's head has to be applied, and the cluster's credential has to work.

It also names the commit behind each fault, credentials that expire within 30 days,
a newer Flux that this pilotlight can install, and what a rebuild would lack.

It shows each claim's last backup. The exit status is 4 if the cluster is not ready, or if
a backup has failed or is overdue.`,
		Example: `  pilotlight status
  pilotlight status --watch
  pilotlight status -o json | jq -r '.causes[0].message'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			opts.Events = a.ui.Event
			status, err = bootstrap.Status(cmd.Context(), opts)
			if a.output == outputText && (err == nil || len(status.Objects) > 0) {
				a.ui.Close()
				a.ui.Status(status)
			}
			return err
		},
	}
	addClusterFlags(cmd.Flags(), &opts.Cluster)
	cmd.Flags().BoolVarP(&opts.Watch, "watch", "w", false, "follow the cluster until Ctrl-C, and then give the result")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", 0, "how long the whole command may take (default no limit)")
	a.addOutput(cmd, func(errorText string) any {
		if status.Objects == nil {
			status.Objects, status.OrphanedClaims = []report.Object{}, []report.Ref{}
			status.Causes, status.Warnings = []report.Cause{}, []report.Cause{}
		}
		return struct {
			bootstrap.ClusterStatus
			Error string `json:"error"`
		}{status, errorText}
	})
	return cmd
}
