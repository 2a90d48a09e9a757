// Command pilotlight takes an empty k3s cluster to one that runs itself from git.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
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
	streams ui.Options
	ui      *ui.UI
	// output is the -o of the running command.
	output string
	// stdinTakenBy names the flag that has read standard input.
	stdinTakenBy string
	// fromEnvironment names the flags that a variable has set.
	fromEnvironment map[string]bool
	// documents build each command's JSON, which is printed on failure too.
	documents map[*cobra.Command]func(errorText string) any
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{
		streams:         ui.Options{Stdin: stdin, Stdout: stdout, Stderr: stderr},
		fromEnvironment: map[string]bool{},
		documents:       map[*cobra.Command]func(string) any{},
	}
	root := a.rootCommand()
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

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "pilotlight",
		Short: "Take an empty k3s cluster to one that runs itself from git",
		Long: `pilotlight takes an empty k3s cluster to one that runs itself from git, and
brings it back after a disaster. The repository and one age key rebuild the cluster.

Every flag is also a variable: --ca-file is PILOTLIGHT_CA_FILE. The flag wins.

Exit status: 0 done; 1 failed, safe to run again; 2 bad input; 3 refused;
4 written, but not ready. With 2 and 3, nothing was written.`,
		Version:       versionLine(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := a.applyEnvironment(cmd)
			a.ui = ui.New(a.streams)
			if err != nil {
				return err
			}
			return a.checkOutput(cmd)
		},
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.PersistentFlags().BoolVar(&a.streams.Verbose, "verbose", false, "say more about what is done")
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	return root
}

var commands = []func(*app) *cobra.Command{(*app).upCommand, (*app).versionCommand}

// register adds a command from its own file: var _ = register((*app).downCommand).
func register(command func(*app) *cobra.Command) bool {
	commands = append(commands, command)
	return true
}

// usageError explains a command line that did not parse.
func (a *app) usageError(cmd *cobra.Command, args []string, err error) error {
	if err == nil {
		a.output = outputText // It only printed its help.
		return nil
	}
	a.output = outputIn(args)
	return report.Errorf(report.Usage, "%s", withoutValues(err)).WithHint("see `%s --help`", cmd.CommandPath())
}
