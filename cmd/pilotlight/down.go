package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

func downCommand(a *app) *cobra.Command {
	var opts bootstrap.DownOptions
	var yes bool
	var result bootstrap.Result
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Remove Flux and the operator; workloads and git stay",
		Long: `Stops the Flux Operator and Flux, then removes them with their CRDs. Workloads keep
running. Namespaces, Secrets, other Helm releases and git are not touched.

Kustomizations, HelmReleases and sources go with their CRDs. pilotlight up brings
back those that are in git, and adopts the workloads again.

It asks first. It is safe to stop and to run again, and needs no working controller.`,
		Example: `  # See what would go
  pilotlight down --dry-run

  # In a script
  pilotlight down --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			opts.Events = a.ui.Event
			if !yes {
				opts.Confirm = a.confirmDown
			}
			result, err = bootstrap.Down(cmd.Context(), opts)
			if a.output == outputText {
				a.ui.Close()
				printDown(a.ui, opts, result, err)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addClusterFlags(flags, &opts.Cluster)
	addRunFlags(flags, &opts.RunOptions)
	flags.BoolVar(&yes, "yes", false, "ask no question")
	a.addOutput(cmd, resultDocument(&result))
	return cmd
}

func (a *app) confirmDown(ctx context.Context, cluster string, changes []bootstrap.Change) error {
	if !a.ui.Interactive() {
		return report.Errorf(report.Usage, "there is no terminal to ask on before removing Flux from %s", cluster).
			WithHint("add --yes, or see what would go with --dry-run")
	}
	agreed, err := a.ui.Confirm(ctx, fmt.Sprintf(`This deletes %d objects from %s; --dry-run lists them.
Workloads keep running. Flux objects that are not in git do not come back.
Remove Flux?`, len(changes), cluster))
	if err == nil && !agreed {
		return report.Errorf(report.Refused, "not confirmed, so nothing was removed").WithHint("answer y, or add --yes")
	}
	return err
}

func printDown(out *ui.UI, opts bootstrap.DownOptions, result bootstrap.Result, err error) {
	out.Plan(result.Changes, false)
	switch {
	case err != nil:
	case len(result.Changes) == 0:
		out.Println("Flux is not installed. Nothing to change.")
	case opts.DryRun:
		out.Println("This was a dry run: nothing was written.")
	default:
		out.Println("Flux is removed. Workloads and git are unchanged; `pilotlight up` adopts them again.")
	}
}
