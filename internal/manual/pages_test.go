// Package manual holds the tests that keep the pages under docs true to the code.
package manual

import (
	"io/fs"
	"os"
	"regexp"
	"testing"
)

var (
	checkout = os.DirFS("../..")
	code     = regexp.MustCompile("(?ms)^```.*?^```")
)

func pages(t *testing.T) []string {
	t.Helper()
	names, err := fs.Glob(checkout, "docs/*.md")
	if err != nil || len(names) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	return append(names, "README.md", "CHANGELOG.md")
}

func read(t *testing.T, page string) string {
	t.Helper()
	text, err := fs.ReadFile(checkout, page)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// prose returns a page without its blocks of code.
func prose(t *testing.T, page string) string {
	t.Helper()
	return code.ReplaceAllString(read(t, page), "")
}
