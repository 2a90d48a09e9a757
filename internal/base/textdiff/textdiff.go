// Package textdiff shows how two texts differ. Its entry point is Unified.
package textdiff

import (
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

// Unified returns the hunks of a unified diff, with no file header. It is
// empty when the texts have the same lines.
func Unified(before, after string) string {
	// The only possible error is a failed write to the library's own buffer.
	hunks, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: lines(before), B: lines(after), Context: 3})
	return hunks
}

func lines(text string) []string {
	if text == "" {
		return nil
	}
	return difflib.SplitLines(strings.TrimSuffix(text, "\n"))
}
