package ui

import (
	"fmt"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var gapHeadings = []struct {
	state   report.GapState
	heading string
}{
	{report.Chosen, "To adopt, since a rebuild would lack them:"},
	{report.Adoptable, "A rebuild would lack these too. Name them, or name none, to adopt them:"},
	{report.Manual, "A rebuild would lack these, and they are for you to put in git:"},
	{report.Unsure, "A program made these, and may make them again. Name one to adopt it:"},
	{report.BackedUp, "The backup saves these, so they need not be in git. Name one to adopt it all the same:"},
	{report.Obsolete, "These were adopted, and `pilotlight up` creates them until you delete their files:"},
}

// Gaps prints to stdout what `adopt` has found.
func (u *UI) Gaps(all []report.Gap) {
	for _, group := range gapHeadings {
		gaps := sets.Where(all, func(gap report.Gap) bool { return gap.State == group.state })
		if len(gaps) == 0 {
			continue
		}
		var rows [][]string
		for _, gap := range gaps {
			row := []string{"", gap.String(), gap.Reason}
			if gap.State == report.Obsolete {
				row = append(row, gap.File)
			}
			rows = append(rows, row)
		}
		u.Println(group.heading)
		u.Columns(rows)
		u.Println("")
	}
}

// notInGitLines are the mention in `status`.
func (l layout) notInGitLines(gaps []report.Gap) []string {
	const shown = 3
	if len(gaps) == 0 {
		return nil
	}
	var names []string
	for _, gap := range gaps[:min(len(gaps), shown)] {
		names = append(names, gap.String())
	}
	text := strings.Join(names, ", ")
	if len(gaps) > shown {
		text += fmt.Sprintf(" and %d more", len(gaps)-shown)
	}
	return []string{l.filter.line("A rebuild would lack " + text + "."), "See them with `pilotlight adopt --dry-run`.", ""}
}
