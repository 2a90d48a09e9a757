package ui

import (
	"strings"
	"text/tabwriter"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// Columns prints rows to stdout, with their cells lined up.
func (u *UI) Columns(rows [][]string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := sets.Map(row, u.filter.line)
		_, _ = table.Write([]byte(strings.Join(cells, "\t") + "\n")) // A strings.Builder never fails.
	}
	_ = table.Flush()
	u.print(u.opts.Stdout, strings.TrimSuffix(out.String(), "\n"))
}
