package ui

import (
	"fmt"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var backupHealth = map[report.BackupState]report.Health{
	report.BackupSaved: report.Healthy, report.BackupWaiting: report.Waiting, report.BackupSkipped: report.Suspended,
	report.BackupFailed: report.Failing, report.BackupOverdue: report.Failing,
}

// Claims prints to stdout where each claim stands with its backups.
func (u *UI) Claims(claims []report.ClaimBackup) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.print(u.opts.Stdout, u.layout.claimLines(claims)...)
}

// backupLines are the mention in `status`.
func (l layout) backupLines(backups *report.Backups) []string {
	switch {
	case backups == nil:
		return nil
	case backups.Schedule == "":
		exposed := len(sets.Where(backups.Claims, func(claim report.ClaimBackup) bool { return claim.State != report.BackupSkipped }))
		if exposed == 0 {
			return nil
		}
		return []string{
			"The cluster has no backup, so a rebuild would lose the data of " + report.Quantity(exposed, "claim") + ".",
			"Set one up with `pilotlight add backup --repository URL`.", "",
		}
	}
	heading := fmt.Sprintf("Backups run on the schedule %q", backups.Schedule)
	if backups.Repository != "" {
		heading += ", to " + backups.Repository
	}
	return append(append([]string{l.filter.line(heading + ".")}, l.claimLines(backups.Claims)...), "")
}

func (l layout) claimLines(claims []report.ClaimBackup) (lines []string) {
	width := 0
	for _, claim := range claims {
		width = max(width, len(claim.String()))
	}
	for _, claim := range claims {
		text := claim.Reason
		switch {
		case claim.State == report.BackupSaved:
			text = "saved on " + report.Stamp(claim.Last) + ", " + report.Size(claim.Bytes)
		case claim.State == report.BackupSkipped:
			text = "not backed up: " + text
		case !claim.Last.IsZero():
			text += "; last saved on " + report.Stamp(claim.Last)
		}
		lines = append(lines, "  "+l.out.mark(backupHealth[claim.State])+" "+fmt.Sprintf("%-*s  %s", width, l.filter.line(claim.String()), l.filter.line(text)))
	}
	return lines
}
