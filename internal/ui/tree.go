package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// byUrgency is the order in which objects claim room on the screen.
var byUrgency = []report.Health{report.Failing, report.Progressing, report.Waiting, report.Suspended}

// Status prints the root causes and then the whole tree to stdout.
func (u *UI) Status(s report.Snapshot) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var lines []string
	for _, cause := range s.Causes {
		lines = append(append(lines, u.layout.causeLines(cause)...), "")
	}
	width := 0
	if fd, ok := terminal(u.opts.Stdout); ok {
		width, _ = sizeOf(fd)
	}
	for i, guide := range guides(s.Objects) {
		o := s.Objects[i]
		line := u.layout.row(u.out, guide, u.out.mark(o.Health), o)
		if width > 0 { // the causes above hold what matters in full
			line = fit(line, "", width)
		}
		lines = append(lines, line)
	}
	if len(s.Objects) > 0 {
		lines = append(lines, "")
	}
	lines = append(lines, u.layout.noticeLines(s)...)
	verdict := u.out.paint(green, "ready")
	if !s.Ready {
		verdict = u.out.paint(red, "not ready")
	}
	u.print(u.opts.Stdout, append(lines, "The cluster is "+verdict+": "+tally(s.Objects)+".")...)
}

// noticeLines are what a ready cluster may have to say too.
func (l layout) noticeLines(s report.Snapshot) (lines []string) {
	warnings := sets.Map(s.Warnings, report.Cause.AsWarning)
	for _, held := range s.Holds {
		if !slices.ContainsFunc(s.Causes, func(c report.Cause) bool { return c.Ref == held.Ref }) {
			warnings = append(warnings, held.AsWarning())
		}
	}
	for _, expiry := range s.Expiring {
		warnings = append(warnings, report.Message{Text: expiry.Describe(l.now()), Hint: expiry.Hint})
	}
	for _, warning := range warnings {
		lines = append(lines, l.out.hang(l.out.paint(yellow, "warning:")+" ", "  ", l.filter.text(warning.Text)))
		lines = append(append(lines, l.hintLines(l.out, "", warning.Hint)...), "")
	}
	if len(s.OrphanedClaims) > 0 {
		lines = append(lines, "Git no longer has these claims. They keep their data until you delete them:")
		for _, claim := range s.OrphanedClaims {
			lines = append(lines, "  "+l.filter.line(claim.String()))
		}
		lines = append(lines, "")
	}
	lines = append(lines, l.backupLines(s.Backups)...)
	lines = append(lines, l.notInGitLines(s.NotInGit)...)
	if s.Upgrade != nil {
		lines = append(lines, l.filter.line("The cluster runs Flux "+s.Upgrade.Running+", and this pilotlight can install "+s.Upgrade.Newer+"."))
		lines = append(append(lines, l.hintLines(l.out, "", s.Upgrade.Hint)...), "")
	}
	applied := l.filter.line(fmt.Sprintf("Flux has applied commit %.8s", s.AppliedCommit))
	switch {
	case s.AppliedCommit == "":
	case s.Head == "":
		lines = append(lines, applied+".")
	case s.Head == s.AppliedCommit:
		lines = append(lines, applied+", the branch's head.")
	default:
		lines = append(lines, applied+l.filter.line(fmt.Sprintf(". The branch is ahead, at %.8s.", s.Head)))
	}
	return lines
}

func (l layout) causeLines(c report.Cause) []string {
	lines := []string{
		l.out.mark(c.Health) + " " + l.out.paint(bold, l.filter.line(c.String())) + waiters(c),
		l.out.hang("  ", "  ", l.filter.text(c.Message)),
	}
	for _, detail := range c.Details {
		lines = append(lines, l.out.hang("  ", "  ", l.filter.text(detail)))
	}
	if c.File != "" {
		lines = append(lines, "  file: "+l.filter.line(c.File))
	}
	if commit := c.Commit; commit != nil {
		label := "last changed by"
		if c.LastGoodCommit != "" {
			label = "broken since"
		}
		lines = append(lines, "  "+l.filter.line(fmt.Sprintf("%s commit %.8s of %s: %s", label, commit.ID, commit.Time.Format(time.DateOnly), commit.Subject)))
	} else if c.LastGoodCommit != "" {
		lines = append(lines, "  "+l.filter.line(fmt.Sprintf("it last worked at commit %.8s", c.LastGoodCommit)))
	}
	return append(lines, l.hintLines(l.out, "  ", c.Hint)...)
}

func waiters(c report.Cause) string {
	if c.Waiting == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d waiting on it)", c.Waiting)
}

func (l layout) row(p palette, guide, mark string, o report.Object) string {
	line := p.paint(faint, guide) + mark + " " + l.filter.line(o.String())
	if text := l.filter.line(remark(o)); text != "" {
		line += "  " + p.paint(faint, text)
	}
	return line
}

// remark is what is worth saying beside an object's mark.
func remark(o report.Object) string {
	if o.Health == report.Healthy {
		return ""
	}
	return o.Message
}

// foldedTree fits a Snapshot into a window: the count, what has failed, and
// as much of the tree as there is room for.
func (l layout) foldedTree(s report.Snapshot, spin string, width, height int) []string {
	if len(s.Objects) == 0 {
		return nil
	}
	lines := []string{fit("  "+l.err.paint(bold, tally(s.Objects)), "", width)}
	for _, cause := range s.Causes {
		if cause.Health != report.Failing {
			continue
		}
		block := l.causeBlock(cause, width)
		if len(lines) > 1 && len(lines)+len(block) > height/2 {
			break
		}
		lines = append(lines, block...)
	}
	shown, hidden := fold(s.Objects, height-len(lines))
	for i, guide := range guides(shown) {
		o, mark, since := shown[i], l.err.mark(shown[i].Health), ""
		if o.Health == report.Progressing {
			mark = spin
		}
		if o.Health != report.Healthy && o.Health != report.Suspended && !o.Since.IsZero() {
			since = l.err.paint(faint, elapsed(l.now().Sub(o.Since)))
		}
		// Columns are scarce, so Flux's own namespace goes without saying.
		row := strings.ReplaceAll(l.row(l.err, "  "+guide, mark, o), " "+s.Objects[0].Namespace+"/", " ")
		lines = append(lines, fit(row, since, width))
	}
	if len(hidden) > 0 {
		lines = append(lines, fit(l.err.paint(faint, "  not shown: "+counts(hidden, append(byUrgency, report.Healthy))), "", width))
	}
	return lines
}

// causeBlock is a cause's name and up to three lines of its message.
func (l layout) causeBlock(c report.Cause, width int) []string {
	const indent, most = "    ", 3
	lines := []string{fit("  "+l.err.mark(c.Health)+" "+l.filter.line(c.String())+waiters(c), "", width)}
	wrapped := ansi.Wrap(l.filter.line(c.Message), max(width-len(indent), 1), "")
	for _, line := range strings.SplitN(wrapped, "\n", most) {
		lines = append(lines, fit(indent+l.err.paint(red, strings.ReplaceAll(line, "\n", " ")), "", width))
	}
	return lines
}

// fold picks the objects for a number of lines: all of them if they fit, or
// else the most urgent with their ancestors, leaving a line to count the rest.
func fold(objects []report.Object, room int) (shown, hidden []report.Object) {
	if len(objects) <= room {
		return objects, nil
	}
	parents := make(map[report.Ref]report.Ref, len(objects))
	for _, o := range objects {
		parents[o.Ref] = o.Parent
	}
	picked := map[report.Ref]bool{}
	for _, health := range byUrgency {
		for _, o := range objects {
			if o.Health != health {
				continue
			}
			var path []report.Ref
			for ref := o.Ref; ref != (report.Ref{}) && !picked[ref] && len(path) < room; ref = parents[ref] {
				path = append(path, ref)
			}
			if len(picked)+len(path) < room {
				for _, ref := range path {
					picked[ref] = true
				}
			}
		}
	}
	for _, o := range objects {
		if picked[o.Ref] {
			shown = append(shown, o)
		} else {
			hidden = append(hidden, o)
		}
	}
	return shown, hidden
}

// guides returns the branch lines that lead to each of objects, which are in tree order.
func guides(objects []report.Object) []string {
	lastChild := map[report.Ref]report.Ref{}
	for _, o := range objects {
		lastChild[o.Parent] = o.Ref
	}
	result := make([]string, len(objects))
	below := map[report.Ref]string{}
	for i, o := range objects {
		stem, nested := below[o.Parent]
		switch {
		case !nested:
			below[o.Ref] = ""
		case lastChild[o.Parent] == o.Ref:
			result[i], below[o.Ref] = stem+"└ ", stem+"  "
		default:
			result[i], below[o.Ref] = stem+"├ ", stem+"│ "
		}
	}
	return result
}

// tally gives, say, "12 of 15 ready, 1 failed, 2 waiting".
func tally(objects []report.Object) string {
	text := fmt.Sprintf("%d of %d ready", count(objects, report.Healthy), len(objects))
	if rest := counts(objects, byUrgency); rest != "" {
		text += ", " + rest
	}
	return text
}

func counts(objects []report.Object, states []report.Health) string {
	var parts []string
	for _, health := range states {
		if n := count(objects, health); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, health))
		}
	}
	return strings.Join(parts, ", ")
}

func count(objects []report.Object, health report.Health) int {
	n := 0
	for _, o := range objects {
		if o.Health == health {
			n++
		}
	}
	return n
}
