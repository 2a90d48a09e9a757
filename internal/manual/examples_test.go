package manual

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// A command ends with its line, its span of code, a comment or a pipe.
	commandLine = regexp.MustCompile("\\bpilotlight((?: [a-z][a-z-]*)+)([^\n`#|;&]*)")
	flag        = regexp.MustCompile(`[ ` + "`" + `](--[a-z][a-z-]*)`)
	span        = regexp.MustCompile("`[^`\n]+`")
)

func TestExamplesUseRealFlags(t *testing.T) {
	flagsOf := referenceFlags(t)
	checked := 0
	for _, page := range pages(t) {
		for _, example := range slices.Concat(code.FindAllString(read(t, page), -1), span.FindAllString(prose(t, page), -1)) {
			for _, line := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(example, "\\\n", " "), -1) {
				command := strings.Fields(line[1])
				for len(command) > 0 && flagsOf[strings.Join(command, " ")] == nil {
					command = command[:len(command)-1]
				}
				for _, used := range flags(line[2]) {
					if checked++; !slices.Contains(flagsOf[strings.Join(command, " ")], used) {
						t.Errorf("%s shows %q, and the reference has no such command with %s", page, line[0], used)
					}
				}
			}
		}
	}
	if checked == 0 {
		t.Error("found no flag in any example")
	}
}

// referenceFlags returns the flags of each command, from the page that is generated from the code.
func referenceFlags(t *testing.T) map[string][]string {
	t.Helper()
	sections := strings.Split(prose(t, "docs/reference/commands.md"), "\n## ")
	global := append(flags(sections[0]), "--help")
	flagsOf := map[string][]string{}
	for _, section := range sections[1:] {
		command, text, _ := strings.Cut(section, "\n")
		flagsOf[command] = append(flags(text), global...)
	}
	return flagsOf
}

func flags(text string) []string {
	var names []string
	for _, match := range flag.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}
