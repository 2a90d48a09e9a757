// Command pilotlight takes blank Pis to a cluster that runs itself from git.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/spelling"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// app is what the commands share.
type app struct {
	// ctx ends at Ctrl-C.
	ctx     context.Context
	streams ui.Options
	ui      *ui.UI
	// output is the -o of the running command.
	output string
	// stdinTakenBy names the flag that has read standard input.
	stdinTakenBy string
	configFile   string
	// fromEnvironment and fromConfig name the flags that a variable or the file has set.
	fromEnvironment, fromConfig map[string]bool
	// settingWarnings wait for the UI, which the settings shape.
	settingWarnings []report.Message
	// clusterFault says why the cluster could not tell which repository it follows.
	clusterFault error
	// documents build each command's JSON, which is printed on failure too.
	documents map[*cobra.Command]func(errorText string) any
}

func newApp(ctx context.Context, streams ui.Options) *app {
	return &app{
		ctx: ctx, streams: streams,
		fromEnvironment: map[string]bool{}, fromConfig: map[string]bool{},
		documents: map[*cobra.Command]func(string) any{},
	}
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := newApp(ctx, ui.Options{Stdin: stdin, Stdout: stdout, Stderr: stderr})
	root := rootCommand(a)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if a.ui == nil {
		// The command line was not understood, so no command has started.
		a.ui = ui.New(a.streams)
		err = a.usageError(cmd, args, err)
	}
	a.ui.Close()
	err = a.blameCluster(err)
	// `status --watch` ends by Ctrl-C, and then has a result of its own.
	if interrupted(err) || err != nil && ctx.Err() != nil && report.CodeOf(err) != report.NotReady {
		err = interruption(cmd)
	}
	if document := a.documents[cmd]; document != nil && a.output == outputJSON {
		if writeErr := a.ui.JSON(document(a.ui.ErrorText(err))); err == nil {
			err = writeErr
		}
	}
	if err != nil {
		a.ui.Error(err)
	}
	return bootstrap.ExitCode(err)
}

// interrupted covers Ctrl-C at a prompt too, where it is a key and not a signal.
func interrupted(err error) bool { return errors.Is(err, context.Canceled) }

func interruption(cmd *cobra.Command) error {
	stopped := report.Errorf(report.Failed, "interrupted")
	if cmd.Flags().Lookup("dry-run") == nil || cmd.Name() == "edit" {
		return stopped.WithHint("it is safe to run the command again")
	}
	return stopped.WithHint("run the command again: it carries on where it stopped")
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "pilotlight",
		Short: "Take blank Pis to a cluster that runs itself from git",
		Long: `pilotlight takes blank Pis to a cluster that runs itself from git, and
brings it back after a disaster. The repository and one age key rebuild the cluster.

Every flag is also a variable and a key of the --config file: --ca-file is
PILOTLIGHT_CA_FILE and ca-file. The flag wins, then the variable.

Exit status: 0 done; 1 failed, safe to run again; 2 bad input; 3 refused;
4 written, but not ready. With 2 and 3, nothing was written.`,
		Example: `  # The first time, and after a disaster: it asks for what it needs
  pilotlight up

  pilotlight status
  pilotlight check --config pilotlight.yaml`,
		Version:       versionLine(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			var err error
			// A faulty setting must not break the start of a shell, or the help about it.
			if !slices.Contains([]string{"help", "completion", cobra.ShellCompRequestCmd}, cmd.Name()) {
				err = a.applySettings(cmd)
			}
			a.ui = ui.New(a.streams)
			for _, warning := range a.settingWarnings {
				a.ui.Event(warning)
			}
			if err != nil {
				return err
			}
			return a.checkOutput(cmd)
		},
	}
	root.SetHelpFunc(printHelp)
	root.SetVersionTemplate("{{.Version}}\n")
	root.PersistentFlags().StringVar(&a.configFile, configFlag, "", "a YAML `file` with values for the flags")
	root.PersistentFlags().BoolVar(&a.streams.Verbose, "verbose", false, "say more about what is done")
	root.AddCommand(
		upCommand(a), adoptCommand(a), kubeconfigCommand(a), statusCommand(a), checkCommand(a), doctorCommand(a),
		backupCommand(a), secretsCommand(a), addCommand(a), removeCommand(a), exposeCommand(a), downCommand(a),
		versionCommand(a), completionCommand(),
	)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Short, help.Long, help.Example = "Show the help of a command", "", "  pilotlight help secrets set"
	a.addCompletions(root)
	for _, cmd := range commandTree(root) {
		if cmd.Args != nil && !cmd.HasSubCommands() {
			cmd.Args = withUsageLine(cmd.Args)
		}
	}
	return root
}

// withUsageLine says which arguments a command takes, where cobra only counts
// them, or quotes one that may be a secret.
func withUsageLine(valid cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if valid(cmd, args) != nil {
			return fmt.Errorf("wrong number of arguments for `%s`", cmd.UseLine())
		}
		return nil
	}
}

// commandTree lists cmd and all the commands below it.
func commandTree(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, commandTree(child)...)
	}
	return all
}

// usageError explains a command line that did not parse.
func (a *app) usageError(cmd *cobra.Command, args []string, err error) error {
	if err == nil {
		a.output = outputText // It only printed its help.
		return nil
	}
	a.output = outputIn(args)
	problem := report.Errorf(report.Usage, "%s", withoutValues(err)).WithHint("see `%s --help`", cmd.CommandPath())
	if unknown, found := errors.AsType[*pflag.NotExistError](err); found {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if near := spelling.Nearest(unknown.GetSpecifiedName(), names); near != "" {
			problem.Hint = "did you mean --" + near + "? If not, " + problem.Hint
		}
	}
	return problem
}
