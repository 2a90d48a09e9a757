package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func variableFor(flag string) string {
	return "PILOTLIGHT_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applySettings gives each flag that was not typed the value of its variable,
// or else that of its key in the configuration file.
func (a *app) applySettings(cmd *cobra.Command) error {
	var errs []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		errs = append(errs, a.applyVariable(cmd, flag))
		resolvePaths(flag, "")
	})
	return errors.Join(append(errs, a.applyConfig(cmd))...)
}

// applyVariable counts an empty variable as unset, as CI systems leave them.
func (a *app) applyVariable(cmd *cobra.Command, flag *pflag.Flag) error {
	value := os.Getenv(variableFor(flag.Name))
	if flag.Changed || value == "" || flag.Name == "help" {
		return nil
	}
	a.fromEnvironment[flag.Name] = true
	if flag.Value.Set(value) != nil {
		return report.Errorf(report.Usage, "%s is not a valid %s", variableFor(flag.Name), flag.Value.Type()).
			WithHint("it stands for --%s; see `%s --help`", flag.Name, cmd.CommandPath())
	}
	return nil
}

// inherited reports whether a flag has its value from a variable or from the
// configuration file, either of which may be meant for another command.
func (a *app) inherited(flag string) bool { return a.fromEnvironment[flag] || a.fromConfig[flag] }

// namesFile goes by the word that stands for the flag's value in the help.
func namesFile(flag *pflag.Flag) bool {
	placeholder, _ := pflag.UnquoteUsage(flag)
	return placeholder == "file"
}

// namesLocalFolder tells a folder of this machine from one in the repository.
func namesLocalFolder(flag *pflag.Flag) bool { return flag.Name == "root" || flag.Name == "cache-dir" }

// resolvePaths makes the files of a flag relative to dir, and expands the ~
// that a shell leaves alone in --flag=~/file.
func resolvePaths(flag *pflag.Flag, dir string) {
	if !namesFile(flag) && !namesLocalFolder(flag) {
		return
	}
	list, isList := flag.Value.(pflag.SliceValue)
	if !isList {
		_ = flag.Value.Set(resolvePath(flag.Value.String(), dir)) // Any text is a valid string.
		return
	}
	entries := list.GetSlice()
	for i, entry := range entries {
		name := strings.Index(entry, "=") + 1 // as in KEY=FILE
		entries[i] = entry[:name] + resolvePath(entry[name:], dir)
	}
	_ = list.Replace(entries)
}

func resolvePath(name, dir string) string {
	if name == "~" || strings.HasPrefix(filepath.ToSlash(name), "~/") {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, name[1:])
		}
	}
	if dir == "" || name == "" || name == "-" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}
