package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// recipeCommand makes the subcommand of add for an add-on that is data.
func recipeCommand(a *app, recipe manifests.Recipe) *cobra.Command {
	cmd := &cobra.Command{Use: recipe.Name, Short: recipe.Description, Long: recipe.Help, Example: recipe.Example, Args: cobra.NoArgs}
	options := flagOptions(recipe)
	for _, option := range options {
		switch option.Type {
		case "switch":
			cmd.Flags().Bool(option.Flag(), option.Default == "true", option.Usage)
		case "cidrs", "tags":
			cmd.Flags().StringSlice(option.Flag(), nil, option.Usage)
		case "secret":
			cmd.Flags().String(option.Flag(), "", option.Usage+" (default "+option.Variable+")")
		default:
			cmd.Flags().String(option.Flag(), option.Default, option.Usage)
			cmd.Flags().Lookup(option.Flag()).Annotations = map[string][]string{choicesAnnotation: option.Choices}
		}
	}
	// A bundle may come under the name of a built-in add-on.
	var bundle bundleFlags
	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	bundle.add(hidden)
	hidden.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	cmd.Flags().AddFlagSet(hidden)

	return a.runsAmendment(cmd, func(ctx context.Context, _ []string, opts bootstrap.AmendOptions) (bootstrap.Result, error) {
		if bundle.given() {
			return bundle.run(ctx, a, recipe.Name, opts)
		}
		values := map[string]string{}
		var errs []error
		for _, option := range options {
			value, err := a.readOption(option, cmd.Flags().Lookup(option.Flag()))
			if errs = append(errs, err); value != "" {
				values[option.Name] = value
			}
		}
		if err := errors.Join(errs...); err != nil {
			return bootstrap.Result{}, err
		}
		return bootstrap.Add(ctx, bootstrap.AddOptions{AmendOptions: opts, Name: recipe.Name, Values: values})
	})
}

// flagOptions are an add-on's own, and the charts of those that it may bring along.
func flagOptions(recipe manifests.Recipe) []manifests.Option {
	options := sets.Where(recipe.Options, func(option manifests.Option) bool { return option.Usage != "" })
	for _, other := range bootstrap.Addons() {
		for _, option := range other.Options {
			if slices.Contains(recipe.DependsOn, other.Name) && (option.Type == "chart" || option.Type == "version") {
				options = append(options, option)
			}
		}
	}
	return options
}

// readOption gives "" for one that the user did not choose.
func (a *app) readOption(option manifests.Option, flag *pflag.Flag) (string, error) {
	value := flag.Value.String()
	if list, isList := flag.Value.(pflag.SliceValue); isList {
		value = strings.Join(list.GetSlice(), ",")
	}
	switch {
	case flag.Changed && value == "":
		return "", report.Errorf(report.Usage, "--%s is empty", flag.Name).WithHint("give it a value; to unset one, edit the add-on's files")
	case option.Type == "secret":
		return a.readToken(flag.Name, value, option.Variable)
	case flag.Changed || a.inherited(flag.Name):
		return value, nil
	}
	return "", nil
}
