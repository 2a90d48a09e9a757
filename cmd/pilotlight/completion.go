package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// choicesAnnotation holds the values of a flag whose choices depend on its command.
const choicesAnnotation = "choices"

// choices are the values of the flags that mean the same on every command.
var choices = map[string][]string{
	"wait":             {"tree", "flux", "none"},
	"git-provider":     {"github", "gitlab", "gitea", "forgejo"},
	"cluster-type":     {"kubernetes", "openshift", "aws", "azure", "gcp"},
	"cluster-size":     {"small", "medium", "large"},
	"components":       manifests.AllComponents(),
	"components-extra": manifests.AllComponents(),
}

func completionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the script that completes commands, flags and contexts in your shell",
		Long:  "SHELL is bash, zsh, fish or powershell. bash needs the package bash-completion.",
		Example: `  # In ~/.bashrc
  source <(pilotlight completion bash)

  # In ~/.zshrc, after compinit
  source <(pilotlight completion zsh)

  pilotlight completion fish > ~/.config/fish/completions/pilotlight.fish
  pilotlight completion powershell | Out-String | Invoke-Expression`,
		ValidArgs: shells,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root, out := cmd.Root(), cmd.OutOrStdout(); strings.Join(args, " ") {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return report.Errorf(report.Usage, "completion needs the name of a shell").WithHint("choose among %s", strings.Join(shells, ", "))
		},
	}
}

// addCompletions offers files only where a file is wanted.
func (a *app) addCompletions(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for _, cmd := range commandTree(root) {
		switch {
		case strings.Contains(cmd.Use, "FILE"):
			cmd.ValidArgsFunction = completeFiles
		case strings.Contains(cmd.Use, "DIR"):
			cmd.ValidArgsFunction = completeFolders
		}
		complete := func(flag *pflag.Flag) {
			if completion := a.completionOf(flag); completion != nil {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, completion) // A flag that has its own keeps it.
			}
		}
		cmd.Flags().VisitAll(complete)
		cmd.PersistentFlags().VisitAll(complete)
	}
}

var (
	completeFiles   = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	completeFolders = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
)

func (a *app) completionOf(flag *pflag.Flag) cobra.CompletionFunc {
	switch {
	case flag.Name == "context":
		return a.completeContexts
	case namesFile(flag):
		return completeFiles
	case namesLocalFolder(flag):
		return completeFolders
	case len(flag.Annotations[choicesAnnotation]) > 0:
		return completeChoices(flag.Annotations[choicesAnnotation])
	case choices[flag.Name] != nil:
		return completeChoices(choices[flag.Name])
	}
	return nil
}

// completeChoices completes the word after the last comma.
func completeChoices(values []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (words []string, _ cobra.ShellCompDirective) {
		for _, value := range values {
			words = append(words, typed[:strings.LastIndex(typed, ",")+1]+value)
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeContexts has no place for an error: the command itself will report it.
func (a *app) completeContexts(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	a.streams.Stdin = strings.NewReader("") // The terminal is the shell's.
	_ = a.applySettings(cmd)
	kubeconfig, _ := cmd.Flags().GetString("kubeconfig")
	names, _, _ := kube.Contexts(kubeconfig)
	return names, cobra.ShellCompDirectiveNoFileComp
}
