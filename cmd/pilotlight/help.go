package main

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

// Help is as wide as the terminal, up to a line that is still easy to read.
const usualHelpWidth, maxHelpWidth = 80, 110

func printHelp(cmd *cobra.Command, _ []string) {
	out := cmd.OutOrStdout()
	width := cmp.Or(ui.Width(out), ui.Width(cmd.ErrOrStderr()), usualHelpWidth) // A pager has the terminal that stderr has.
	_, _ = io.WriteString(out, helpText(cmd, min(width, maxHelpWidth)))         // There is nowhere left to report it.
}

// softBreak is the end of a line in the middle of a paragraph.
var softBreak = regexp.MustCompile(`(?m)^(\S.*)\n(\S)`)

func helpText(cmd *cobra.Command, width int) string {
	about := strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+"."))
	for softBreak.MatchString(about) {
		about = softBreak.ReplaceAllString(about, "$1 $2")
	}
	flags := slices.Concat(visibleFlags(cmd.LocalFlags()), visibleFlags(cmd.InheritedFlags()))
	usage := cmd.UseLine()
	if cmd.HasSubCommands() && !strings.Contains(cmd.Use, " ") {
		usage = cmd.CommandPath() + " COMMAND [flags]"
	}
	parts := []string{ui.Wrap("", "", about, width), "Usage:\n  " + usage}
	if cmd.Example != "" {
		parts = append(parts, "Examples:\n"+strings.TrimRight(cmd.Example, "\n"))
	}
	for _, s := range commandSections(cmd) {
		parts = append(parts, s.format(width, cmd.Commands()[0].NamePadding(), func(child *cobra.Command) (string, string) { return child.Name(), child.Short }))
	}
	const flagColumn = 26
	for _, s := range sectionsOf(cmd, flags) {
		parts = append(parts, s.format(width, flagColumn, describeFlag))
	}
	if cmd.HasSubCommands() {
		parts = append(parts, ui.Wrap("", "", "`"+cmd.CommandPath()+" COMMAND --help` says more about a command.", width))
	}
	return strings.Join(parts, "\n\n") + "\n"
}

// format gives two columns. A name that is too long for the first, or any name on
// a narrow terminal, has its text below it.
func (s section[T]) format(width, column int, describe func(T) (name, text string)) string {
	const narrowestText, narrowColumn = 36, 2
	if width-column < narrowestText {
		column = narrowColumn
	}
	lines, indent := []string{s.title + ":"}, strings.Repeat(" ", column+4)
	for _, item := range s.items {
		name, text := describe(item)
		lead := fmt.Sprintf("  %-*s  ", column, name)
		if len(name) > column {
			lines, lead = append(lines, "  "+name), indent
		}
		lines = append(lines, ui.Wrap(lead, indent, text, width))
	}
	return strings.Join(lines, "\n")
}

func describeFlag(flag *pflag.Flag) (name, text string) {
	placeholder, text := pflag.UnquoteUsage(flag)
	name = strings.TrimSpace("--" + flag.Name + " " + strings.ToUpper(placeholder))
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "false", "[]", "0", "0s"}, flag.DefValue) {
		text += " (default " + strings.Replace(flag.DefValue, "m0s", "m", 1) + ")"
	}
	return name, text
}
