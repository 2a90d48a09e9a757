package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
)

// exportedKeyFile stands in for a key that is in no file yet.
const exportedKeyFile = "age-key.txt"

var (
	clusterFlagNames = []string{"kubeconfig", "context"}
	// accessFlagNames say what git cannot: how to get at git.
	accessFlagNames = []string{
		"token-file", "username", "with-bearer-token", "private-key-file", "known-hosts-file", "deploy-key", "flux-token-file",
		"github-app-id", "github-app-installation-owner", "github-app-private-key-file",
		"git-provider", "git-api-url", "ca-file", "allow-insecure-http",
	}
	// nodeFlagNames say how to get at the nodes, and at k3s.
	nodeFlagNames = []string{"ssh-key-file", "sudo-password-file", "k3s-mirror"}
	// savedFlagNames supply what git lacks.
	savedFlagNames = []string{"sops-pgp-key-file", "seed"}
	// uncommittedFlagNames are needed again if --no-commit has kept them out of git.
	uncommittedFlagNames = []string{
		"no-commit", "version", "registry", "components", "components-extra", "cluster-type", "cluster-size",
		"instance-values", "operator-chart", "operator-version",
	}
)

// commandLine is a command to be pasted into a shell.
type commandLine struct {
	name string
	// options are quoted already, each with its value.
	options []string
	// files are those that the options name.
	files []string
}

// recoveryAdvice says how to rebuild the cluster, and what to keep for that.
func recoveryAdvice(flags *pflag.FlagSet, opts bootstrap.UpOptions, recovery bootstrap.Recovery) string {
	program := "pilotlight"
	if os.Getenv("SUDO_USER") != "" && os.Geteuid() == 0 {
		program = "sudo pilotlight"
	}
	up := commandLine{name: program + " up"}
	up.add("url", recovery.URL)
	up.add("branch", recovery.Branch)
	up.add("path", recovery.Path)
	up.repeat(flags, accessFlagNames)
	up.repeat(flags, savedFlagNames)
	if opts.NoCommit {
		up.repeat(flags, uncommittedFlagNames)
	}

	before, keep := "install k3s", []string(nil)
	if recovery.Nodes {
		before = "flash the cards with the same names and users,"
		up.repeat(flags, nodeFlagNames)
	}
	if len(recovery.AgeRecipients) > 0 {
		file, item := keyToKeep(flags, opts, recovery, program)
		up.add("age-key-file", file)
		keep = append(keep, item)
	}
	if len(up.files) > 0 {
		keep = append(keep, strings.Join(up.files, ", "))
	}
	keep = append(keep, "Your login at the git host. A new token or SSH key will do.")
	if !recovery.Backup {
		keep = append(keep, "The data in your volumes. `pilotlight add backup` saves it every night.")
	}
	up.repeat(flags, clusterFlagNames) // A new k3s has a new kubeconfig, so that is not kept.

	return "\nTo rebuild this cluster, " + before + " and run:\n\n" + up.String() +
		"\n\nBack up, away from the cluster:\n  - " + strings.Join(keep, "\n  - ")
}

// keyToKeep gives the age key's file, and what to say about it.
func keyToKeep(flags *pflag.FlagSet, opts bootstrap.UpOptions, recovery bootstrap.Recovery, program string) (file, item string) {
	file = recovery.AgeKeyFile
	named, _ := flags.GetString("age-key-file")
	if len(opts.Keys.Key.Only(recovery.AgeRecipients...).Recipients()) == len(recovery.AgeRecipients) {
		file, _ = lastingFile(named)
	}
	if file == "" {
		export := commandLine{name: program + " secrets export-key " + exportedKeyFile}
		export.repeat(flags, clusterFlagNames)
		file = exportedKeyFile
		item = fmt.Sprintf("The age key, as %s. If you have no copy, save the cluster's:\n      %s", file, strings.Join(append([]string{export.name}, export.options...), " "))
	} else {
		item = "The age key " + file + ", which nothing can replace."
	}
	if recovery.OnNode {
		item += "\n    This machine is the cluster, so the key must leave this SD card now:\n    copy it into a password manager, or to another machine."
	}
	return file, item
}

// lastingFile gives a name that works from any folder. A pipe has none.
func lastingFile(name string) (string, bool) {
	file, err := filepath.Abs(name)
	if err != nil || !isRegularFile(name) || strings.HasPrefix(file, "/dev/std") || strings.HasPrefix(file, "/dev/fd/") {
		return "", false
	}
	return file, true
}

func (c *commandLine) add(flag, value string) {
	c.options = append(c.options, "--"+flag+" "+quote(runtime.GOOS, value))
}

// repeat adds those of the flags that have a value, from whichever source.
func (c *commandLine) repeat(flags *pflag.FlagSet, names []string) {
	for _, name := range names {
		flag := flags.Lookup(name)
		list, isList := flag.Value.(pflag.SliceValue)
		switch value := flag.Value.String(); {
		case value == flag.DefValue:
		case flag.Value.Type() == "bool":
			c.options = append(c.options, "--"+name)
		case isList && namesFile(flag):
			for _, each := range list.GetSlice() {
				c.addFile(name, each)
			}
		case isList:
			c.add(name, strings.Join(list.GetSlice(), ","))
		case namesFile(flag):
			c.addFile(name, value)
		default:
			c.add(name, value)
		}
	}
}

func (c *commandLine) addFile(flag, name string) {
	if file, lasts := lastingFile(name); lasts {
		c.add(flag, file)
		c.files = append(c.files, file)
	} else if flag != "token-file" { // That one is asked for.
		c.add(flag, strings.ToUpper(flag))
	}
}

// String fills lines that fit a narrow terminal.
func (c commandLine) String() string {
	const width = 78
	lines := []string{"  " + c.name}
	for _, option := range c.options {
		if last := len(lines) - 1; len(lines[last])+1+len(option) <= width {
			lines[last] += " " + option
		} else {
			lines = append(lines, "    "+option)
		}
	}
	if runtime.GOOS == "windows" {
		return strings.Join(lines, " `\n")
	}
	return strings.Join(lines, " \\\n")
}

var needsNoQuotes = regexp.MustCompile(`^[\w/][\w/.:@+-]*$`)

// quote makes one word of text: for PowerShell on Windows, and elsewhere for sh, zsh and fish.
func quote(system, text string) string {
	switch {
	case needsNoQuotes.MatchString(text):
		return text
	case system == "windows":
		return "'" + strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’").Replace(text) + "'"
	}
	return "'" + strings.NewReplacer("'", `'\''`, `\`, `'\\'`).Replace(text) + "'"
}

// savedNewKey reports whether the run has generated an age key.
func savedNewKey(result bootstrap.Result) bool {
	return slices.ContainsFunc(result.Changes, func(change bootstrap.Change) bool { return change.Kind == "AgeKey" })
}
