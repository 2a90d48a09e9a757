package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

func addCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Commit an add-on, and wait until it runs",
		Long: `Commits an add-on to the repository of a cluster that is up, and waits until Flux
has it running. From then on a plain "pilotlight up" brings it back.

Git wins: the same command twice makes one commit, your edits stay, and an option
that disagrees with git is refused, unless you add --update.`,
		Example: `  pilotlight add --list
  pilotlight add private-ingress --domain home.example.com
  pilotlight add tailscale --help

  # Any operator's install bundle
  pilotlight add my-operator -f install.yaml`,
		Args: cobra.MaximumNArgs(1),
	}
	netBird := addNetBirdCommand(a) // It has the flags of up.
	cmd.AddCommand(netBird)
	for _, recipe := range bootstrap.Addons() {
		if recipe.Name != netBird.Name() {
			cmd.AddCommand(recipeCommand(a, recipe))
		}
	}
	list := cmd.Flags().Bool("list", false, "list the built-in add-ons")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 && !*list {
			return report.Errorf(report.Usage, "no add-on is given").WithHint("`pilotlight add --list` shows them")
		}
		return nil
	}
	var bundle bundleFlags
	bundle.add(cmd.Flags())
	a.runsAmendment(cmd, func(ctx context.Context, args []string, opts bootstrap.AmendOptions) (bootstrap.Result, error) {
		if bundle.given() {
			return bundle.run(ctx, a, args[0], opts)
		}
		return bootstrap.Add(ctx, bootstrap.AddOptions{AmendOptions: opts, Name: args[0]})
	})
	return a.listsInstead(cmd, list, a.listAddons, func(errorText string) any {
		return struct {
			Addons []manifests.Recipe `json:"addons"`
			Error  string             `json:"error"`
		}{bootstrap.Addons(), errorText}
	})
}

func (a *app) listAddons(*cobra.Command) error {
	rows := [][]string{{"NAME", "NEEDS", "DESCRIPTION"}}
	for _, recipe := range bootstrap.Addons() {
		rows = append(rows, []string{recipe.Name, strings.Join(recipe.DependsOn, ","), recipe.Description})
	}
	if a.output == outputText {
		a.ui.Columns(rows)
	}
	return nil
}

// listsInstead makes a command that writes only list, if its flag --list is set.
func (a *app) listsInstead(cmd *cobra.Command, chosen *bool, list func(*cobra.Command) error, document func(string) any) *cobra.Command {
	write := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*chosen {
			return write(cmd, args)
		}
		a.documents[cmd] = document
		if len(args) > 0 {
			return report.Errorf(report.Usage, "--list takes no argument").WithHint("leave out one or the other")
		}
		return list(cmd)
	}
	return cmd
}
