package manual

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	// An entry of the page is a list item that starts with its message.
	entry      = regexp.MustCompile("(?m)^- `([^`]+)`")
	formatVerb = regexp.MustCompile(`%[a-z]`)
)

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	entries := entry.FindAllStringSubmatch(read(t, "docs/troubleshooting.md"), -1)
	if len(entries) == 0 {
		t.Fatal("the page quotes no message")
	}
	texts := productTexts(t)
	for _, match := range entries {
		if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, match[1]) }) {
			t.Errorf("the page quotes %q, which the source does not say", match[1])
		}
	}
}

// productTexts returns the string literals of the product, with … for each formatted value.
func productTexts(t *testing.T) []string {
	t.Helper()
	var texts []string
	err := fs.WalkDir(checkout, ".", func(name string, file fs.DirEntry, err error) error {
		if name == "internal/lab" || name == ".git" && file.IsDir() { // In a worktree, .git is a file.
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(checkout, name)
		var tokens scanner.Scanner
		tokens.Init(token.NewFileSet().AddFile(name, -1, len(source)), source, nil, 0)
		for _, kind, literal := tokens.Scan(); kind != token.EOF; _, kind, literal = tokens.Scan() {
			if text, err := strconv.Unquote(literal); kind == token.STRING && err == nil {
				texts = append(texts, formatVerb.ReplaceAllString(text, "…"))
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}
