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
			cmd.Flags().String(option.Flag(), "", option.Usage+" (or set "+option.Variable+")")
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
	case option.Type == "file":
		text, err := a.readText(flag.Name, value)
		return string(text), err
	case flag.Changed || a.inherited(flag.Name):
		return value, nil
	}
	return "", nil
}

// bundleFlags are the flags of `add NAME -f FILE`.
type bundleFlags struct{ file, namespace string }

func (f *bundleFlags) add(flags *pflag.FlagSet) {
	flags.StringVarP(&f.file, "file", "f", "", "an install bundle: the `file` that you would give to kubectl apply")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the `namespace` for the bundle's objects that name none (default its only one, or NAME)")
}

func (f *bundleFlags) given() bool { return f.file != "" }

func (f *bundleFlags) run(ctx context.Context, a *app, name string, opts bootstrap.AmendOptions) (bootstrap.Result, error) {
	content, err := a.readText("file", f.file)
	if err != nil {
		return bootstrap.Result{}, err
	}
	source := f.file
	if source == "-" {
		source = "standard input"
	}
	return bootstrap.AddBundle(ctx, bootstrap.AddBundleOptions{AmendOptions: opts, Name: name, Content: content, File: source, Namespace: f.namespace})
}
