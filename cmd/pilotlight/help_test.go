package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryCommandHasAGroup(t *testing.T) {
	for _, cmd := range commandTree(newRoot(t))[1:] {
		groups := commandGroups[cmd.Parent().CommandPath()]
		if groups != nil && !slices.ContainsFunc(groups, func(g group) bool { return slices.Contains(g.names, cmd.Name()) }) {
			t.Errorf("add %s to commandGroups", cmd.CommandPath())
		}
	}
}

func TestUpLeadsWithAHandfulOfFlags(t *testing.T) {
	up, _, _ := newRoot(t).Find([]string{"up"})
	for _, flag := range sectionsOf(up, visibleFlags(up.Flags()))[0].items {
		if !slices.Contains(leadingFlags[up.CommandPath()], flag.Name) {
			t.Errorf("add --%s to flagSections", flag.Name)
		}
	}
}

var variableAsDefault = regexp.MustCompile(`\(default [A-Z]+_[A-Z_]+|\(default KUBECONFIG|\(or set \)`)

func TestHelpFitsTheTerminalAndLosesNothing(t *testing.T) {
	for _, cmd := range commandTree(newRoot(t)) {
		wide := helpText(cmd, 1000)
		if found := variableAsDefault.FindString(wide); found != "" {
			t.Errorf("%s: the help has %q", cmd.CommandPath(), found)
		}
		for _, flag := range visibleFlags(cmd.Flags()) {
			if name, _ := describeFlag(flag); !strings.Contains(wide, "\n  "+name) {
				t.Errorf("%s: the help lacks %s", cmd.CommandPath(), name)
			}
		}
		for _, width := range []int{50, 80} {
			text := helpText(cmd, width)
			if !slices.Equal(strings.Fields(text), strings.Fields(wide)) || !strings.Contains(text, strings.TrimSpace(cmd.Example)) {
				t.Errorf("%s: at %d columns, a word or an example is broken", cmd.CommandPath(), width)
			}
			for line := range strings.Lines(strings.Replace(text, strings.TrimSpace(cmd.Example), "", 1)) {
				if words := strings.Fields(line); len([]rune(line)) > width+1 && len(words) > 1 && words[0] != "pilotlight" && !strings.Contains(line, "`") && !strings.Contains(cmd.Long, "\n"+strings.TrimSuffix(line, "\n")) {
					t.Errorf("%s: %q is wider than %d", cmd.CommandPath(), line, width)
				}
			}
		}
	}
}
