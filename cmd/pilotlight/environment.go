package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func variableFor(flag string) string {
	return "PILOTLIGHT_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applyEnvironment gives each flag that was not typed the value of its variable.
// An empty variable counts as unset, as CI systems leave them.
func (a *app) applyEnvironment(cmd *cobra.Command) error {
	var errs []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value := os.Getenv(variableFor(flag.Name))
		if flag.Changed || value == "" || flag.Name == "help" {
			return
		}
		a.fromEnvironment[flag.Name] = true
		if flag.Value.Set(value) != nil {
			errs = append(errs, report.Errorf(report.Usage, "%s is not a valid %s", variableFor(flag.Name), flag.Value.Type()).
				WithHint("it stands for --%s; see `%s --help`", flag.Name, cmd.CommandPath()))
		}
	})
	return errors.Join(errs...)
}
