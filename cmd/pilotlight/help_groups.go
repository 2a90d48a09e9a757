package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// group is a heading of the help, and the names of what stands under it, in order.
type group struct {
	title string
	names []string
}

// commandGroups order the commands by when a cluster's owner needs them.
var commandGroups = map[string][]group{
	"pilotlight": {
		{"Start or rebuild a cluster", []string{"up", "adopt", "kubeconfig"}},
		{"Look at it", []string{"status", "check", "doctor"}},
		{"Change it", []string{"secrets", "add", "expose", "remove", "backup", "down"}},
		{"About pilotlight", []string{"version", "completion", "help"}},
	},
	"pilotlight secrets": {
		{"One Secret", []string{"set", "get", "edit", "unset"}},
		{"The encrypted files and the age key", []string{"list", "mend", "rotate", "export-key"}},
	},
}

// flagSections hold the flags that mean the same on every command. A flag that
// is in none of them is the command's own, and comes first.
var flagSections = []group{
	{"The nodes, over SSH", []string{"server", "agent", "k3s-version", "k3s-config", "k3s-mirror", "new-cluster", "ssh-key-file", "ssh-known-hosts-file", "sudo-password-file"}},
	{"Rebuilding and rehearsing", []string{"no-restore", "restore-from", "restore-folder", "seed", "no-commit", "rehearse", "ref", "include", "verify-backup"}},
	{"The repository", []string{"url", "branch", "path", "addons-dir", "create-repository", "private", "personal"}},
	{"The cluster", []string{"kubeconfig", "context", "no-cluster"}},
	{"Keys for secrets", []string{"age-key-file", "age-recipient", "sops-pgp-key-file"}},
	{"Access to git", []string{
		"token-file", "username", "with-bearer-token", "private-key-file", "known-hosts-file",
		"github-app-id", "github-app-installation-owner", "github-app-private-key-file",
		"git-provider", "git-api-url", "ca-file", "allow-insecure-http",
	}},
	{"Flux's own access to git", []string{"deploy-key", "flux-token-file", "replace-flux-credential"}},
	{"Commits", []string{"author-name", "author-email", "gpg-key-ring", "gpg-key-id", "ssh-signing-key-file", "pull-request"}},
	{"Flux", []string{
		"version", "registry", "components", "components-extra", "cluster-type", "cluster-size",
		"instance-values", "operator-chart", "operator-version", "migrate",
	}},
	{"NetBird", []string{
		"netbird-api-key-file", "netbird-zone", "netbird-allow-group", "netbird-management-url",
		"netbird-chart", "netbird-version", "netbird-prune", "cluster-name",
	}},
	{"How the command runs", []string{"dry-run", "yes", "update", "wait", "no-restart", "timeout", "output", "config", "verbose", "help"}},
}

// leadingFlags are the few that most people need, where those belong to a section.
var leadingFlags = map[string][]string{
	"pilotlight up":          {"url", "server", "agent", "age-key-file", "token-file", "dry-run", "yes"},
	"pilotlight add netbird": {"netbird-api-key-file", "netbird-zone", "netbird-allow-group"},
}

// section is a heading of the help, and what stands under it.
type section[T any] struct {
	title string
	items []T
}

// arrange puts each item under the first group that names it. The others join the first group.
func arrange[T any](items []T, nameOf func(T) string, groups []group) []section[T] {
	sections := make([]section[T], len(groups))
	for i, g := range groups {
		sections[i].title = g.title
		for _, name := range g.names {
			named := func(item T) bool { return nameOf(item) == name }
			sections[i].items = append(sections[i].items, sets.Where(items, named)...)
			items = slices.DeleteFunc(items, named)
		}
	}
	sections[0].items = append(sections[0].items, items...)
	return slices.DeleteFunc(sections, func(s section[T]) bool { return len(s.items) == 0 })
}

func commandSections(cmd *cobra.Command) []section[*cobra.Command] {
	groups := commandGroups[cmd.CommandPath()]
	if groups == nil {
		groups = []group{{title: "Commands"}}
	}
	shown := slices.DeleteFunc(slices.Clone(cmd.Commands()), func(child *cobra.Command) bool { return child.Hidden })
	return arrange(shown, (*cobra.Command).Name, groups)
}

// sectionsOf leaves a short list of flags in one piece.
func sectionsOf(cmd *cobra.Command, flags []*pflag.Flag) []section[*pflag.Flag] {
	const short = 10
	groups := []group{{"Flags", nil}}
	if len(flags) > short {
		groups = append([]group{{"Main flags", leadingFlags[cmd.CommandPath()]}}, flagSections...)
	}
	return arrange(flags, func(flag *pflag.Flag) string { return flag.Name }, groups)
}

func visibleFlags(set *pflag.FlagSet) (flags []*pflag.Flag) {
	set.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			flags = append(flags, flag)
		}
	})
	return flags
}
