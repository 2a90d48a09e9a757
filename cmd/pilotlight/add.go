package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

var _ = register((*app).addCommand)

// addonCommands are the subcommands of add for the add-ons that have code of their own.
var addonCommands []func(*app) *cobra.Command

// registerAddon adds one from its own file: var _ = registerAddon((*app).addNetBirdCommand).
func registerAddon(command func(*app) *cobra.Command) bool {
	addonCommands = append(addonCommands, command)
	return true
}

func (a *app) addCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Commit an add-on, and wait until it runs",
		Args:  cobra.MaximumNArgs(1),
	}
	for _, command := range addonCommands {
		cmd.AddCommand(command(a))
	}
	return a.runsAmendment(cmd, func(context.Context, []string, bootstrap.AmendOptions) (bootstrap.Result, error) {
		var names []string
		for _, recipe := range manifests.Recipes() {
			names = append(names, recipe.Name)
		}
		return bootstrap.Result{}, report.Errorf(report.Usage, "name an add-on").WithHint("choose among %s", strings.Join(names, ", "))
	})
}
