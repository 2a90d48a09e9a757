// Package spelling finds the name that a mistyped one stands for.
package spelling

import (
	"slices"
	"strings"
)

// Nearest gives the name that typed is a slip of, or else one that it is a
// part of, or else "". Case, and the choice between - and _, do not count.
func Nearest(typed string, names []string) string {
	plain := strings.NewReplacer("-", "", "_", "")
	typed = plain.Replace(strings.ToLower(typed))
	near, least := "", min(len(typed)/2, 2)+1
	for _, name := range names {
		if cost := Distance(typed, plain.Replace(name)); cost < least {
			near, least = name, cost
		}
	}
	if near != "" || len(typed) < 3 {
		return near
	}
	for _, has := range []func(name, part string) bool{strings.HasPrefix, strings.Contains} {
		if i := slices.IndexFunc(names, func(name string) bool { return has(plain.Replace(name), typed) }); i >= 0 {
			return names[i]
		}
	}
	return ""
}

// Distance counts the insertions, deletions and replacements that turn a into b.
func Distance(a, b string) int {
	row := make([]int, len(b)+1)
	for i := range row {
		row[i] = i
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for k := range len(b) {
			if a[i] != b[k] {
				diagonal++
			}
			diagonal, row[k+1] = row[k+1], min(diagonal, row[k]+1, row[k+1]+1)
		}
	}
	return row[len(b)]
}
