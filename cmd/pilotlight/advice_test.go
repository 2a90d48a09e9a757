package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var (
	quotedCommand = regexp.MustCompile("`[^`]*`")
	flagInText    = regexp.MustCompile(`(?:^|[\s(])--([a-z][a-z0-9-]*[a-z0-9])`)
	commandWords  = regexp.MustCompile(`^(?:sudo )?pilotlight((?: [a-z][a-z-]*)*)`)
)

var committers = []string{"up", "adopt", "add cert-manager", "expose", "secrets set", "secrets unset", "secrets rotate"}

// audiences say which commands may print the messages of a file or a folder. Each
// of them has to have a flag that such a message advises by its bare name.
var audiences = map[string][]string{
	"internal/pipeline/":                 committers,
	"internal/commitguard/":              committers,
	"internal/repo/draft/":               committers,
	"internal/repo/remote/":              committers,
	"internal/client/git/":               committers,
	"internal/client/githost/":           committers,
	"internal/client/kube/":              append([]string{"status", "doctor", "down"}, committers...),
	"internal/steps/agekey/":             committers,
	"internal/steps/preflight/":          committers,
	"internal/steps/publish/":            committers,
	"internal/steps/seed/early.go":       committers,
	"internal/steps/deliver/":            {"add cert-manager", "expose", "secrets set", "secrets unset"},
	"internal/steps/setsecret/":          {"secrets set", "secrets edit", "secrets unset"},
	"internal/steps/rotate/":             {"secrets rotate"},
	"internal/steps/adopt/":              {"adopt"},
	"internal/steps/uninstall/":          {"down"},
	"internal/steps/install/":            {"up"},
	"internal/steps/rehearsal/":          {"up"},
	"internal/ready/":                    {"up", "status", "add cert-manager"},
	"internal/doctor/":                   {"doctor"},
	"internal/inspect/":                  {"check"},
	"internal/check/":                    {"check"},
	"secrets/":                           committers,
	"internal/steps/addon/bundle/":       {"add"},
	"internal/steps/addon/certmanager/":  {"add cert-manager"},
	"internal/steps/expose/expose.go":    {"expose"},
	"internal/repo/conflict/conflict.go": {"up", "add cert-manager"},
}

// answers are flags that a shared file names only to a command that has them,
// mostly because the user has passed them.
var answers = map[string][]string{
	"internal/pipeline/commitcheck.go":      {"no-commit"},
	"internal/steps/publish/publish.go":     {"no-commit"},
	"internal/client/git/remote.go":         {"rehearse"},
	"internal/client/githost/repository.go": {"deploy-key", "personal"},
	"internal/steps/setsecret/setsecret.go": {"from-file", "from-env-file"},
	"internal/steps/setsecret/valid.go":     {"type"},
}

// otherPrograms have flags that messages name without the program's whole command.
var otherPrograms = []string{"tls-san", "disable", "disable-agent", "resolv-conf", "flannel-backend", "sops-age-secret"}

func TestAdviceNamesOnlyFlagsThatItsCommandHas(t *testing.T) {
	root := newRoot(t)
	anywhere := append(configKeys(root), "help", "config")
	has := func(cmd *cobra.Command, flag string) bool { return flag == "help" || cmd.Flag(flag) != nil }
	checked := 0
	forEachMessage(t, func(file, text string) {
		for _, quoted := range quotedCommand.FindAllString(text, -1) {
			words := commandWords.FindStringSubmatch(strings.Trim(quoted, "`"))
			if words == nil {
				continue
			}
			cmd, rest, err := root.Find(strings.Fields(words[1]))
			if err != nil || len(rest) > 0 && cmd.ValidateArgs(rest) != nil {
				t.Errorf("%s advises %s, which is no command", file, quoted)
				continue
			}
			for _, flag := range flagInText.FindAllStringSubmatch(quoted, -1) {
				if checked++; !has(cmd, flag[1]) && !strings.Contains(quoted, " %") {
					t.Errorf("%s advises %s, but that command has no --%s", file, quoted, flag[1])
				}
			}
		}
		for _, match := range flagInText.FindAllStringSubmatch(quotedCommand.ReplaceAllString(text, ""), -1) {
			flag := match[1]
			if checked++; slices.Contains(otherPrograms, flag) || slices.Contains(answers[file], flag) {
				continue
			}
			if !slices.Contains(anywhere, flag) {
				t.Errorf("%s names --%s, which no command has: %q", file, flag, text)
				continue
			}
			for prefix, commands := range audiences {
				for _, name := range commands {
					if cmd, _, _ := root.Find(strings.Fields(name)); strings.HasPrefix(file, prefix) && !has(cmd, flag) {
						t.Errorf("%s advises --%s, which `%s` lacks; name the whole command in backticks: %q", file, flag, name, text)
						break
					}
				}
			}
		}
	})
	if checked < 100 {
		t.Errorf("found only %d flags in the product's messages", checked)
	}
}

// isSentence tells a message from a script or a program's argument.
var isSentence = regexp.MustCompile(`\b(a|an|the|with|is|it|or|to|and) `)

// forEachMessage gives the product's texts, with the parts that + joins as one.
func forEachMessage(t *testing.T, visit func(file, text string)) {
	t.Helper()
	checkout := os.DirFS("../..")
	err := fs.WalkDir(checkout, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "internal/lab", "internal/e2e"}, file) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, _ := fs.ReadFile(checkout, file) // The parser reports an empty one.
		syntax, err := parser.ParseFile(token.NewFileSet(), file, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		ast.Inspect(syntax, func(node ast.Node) bool {
			expression, _ := node.(ast.Expr)
			text, isText := joined(expression)
			if isText && (isSentence.MatchString(text) || strings.Contains(text, "`pilotlight ")) && !strings.Contains(text, "\n") {
				visit(file, text)
			}
			return !isText
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// joined writes %s for each part that is not a literal.
func joined(expression ast.Expr) (text string, isText bool) {
	switch e := expression.(type) {
	case *ast.BasicLit:
		text, err := strconv.Unquote(e.Value)
		return text, err == nil && e.Kind == token.STRING
	case *ast.BinaryExpr:
		left, leftIsText := joined(e.X)
		right, rightIsText := joined(e.Y)
		return left + right, e.Op == token.ADD && (leftIsText || rightIsText)
	}
	return "%s", false
}
