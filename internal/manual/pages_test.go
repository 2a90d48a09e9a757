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
	names := []string{"README.md", "CHANGELOG.md"}
	for _, pattern := range []string{"docs/*.md", "docs/reference/*.md"} {
		found, err := fs.Glob(checkout, pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("found no %s: %v", pattern, err)
		}
		names = append(names, found...)
	}
	return names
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
