package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	failure = report.SeverityError
	warning = report.SeverityWarning
	note    = report.SeverityNote
)

// draft is a finding before waivers are applied and repeats are merged.
type draft struct {
	rule         string
	severity     report.Severity
	message, fix string
	// at is the object to mend. Its file and line count where these are unset.
	at   *tree.Object
	file string
	line int
	// stops is the step that fails, if one does.
	stops *step
	// topic, if set, is shared by findings with one cause.
	topic   string
	fluxAPI bool
}

func (c *cluster) report(d draft) { c.drafts = append(c.drafts, d) }

// conclude turns the drafts into findings. Of those with one cause, it keeps
// each error, since each stops something, and only the first of the others.
func (c *cluster) conclude() []Finding {
	findings := []Finding{}
	seen := map[report.Finding]bool{}
	firstOn, repeats := map[string]int{}, map[int]int{}
	for _, d := range c.drafts {
		f := c.finding(d)
		if seen[f.Finding] {
			continue
		}
		seen[f.Finding] = true
		if d.topic != "" && f.Severity != failure {
			topic := strings.Join([]string{f.Rule, string(f.Severity), d.topic}, " ")
			if first, ok := firstOn[topic]; ok {
				repeats[first]++
				continue
			}
			firstOn[topic] = len(findings)
		}
		findings = append(findings, f)
	}
	for i, more := range repeats {
		findings[i].Message += fmt.Sprintf(" (and %d more like it)", more)
	}
	maskFindings(c.tree, findings)
	sortFindings(findings)
	return findings
}

func (c *cluster) finding(d draft) Finding {
	if d.file == "" && d.at != nil {
		d.file, d.line = d.at.File, cmp.Or(d.line, d.at.Line)
	}
	if d.at != nil && d.at.Release != nil {
		d.at = d.at.Release // Its waivers count.
	}
	f := Finding{
		Finding: report.Finding{Rule: d.rule, Severity: d.severity, File: d.file, Line: d.line, Message: d.message, Fix: d.fix},
		FluxAPI: d.fluxAPI, cause: d.topic,
	}
	if d.stops != nil {
		f.Subject = d.stops.subject()
		if f.Severity == failure && d.rule != RuleMissingDependency && d.stops.of.dormant() {
			f.Severity = warning
			f.Message += "; it fails once it is no longer suspended"
		}
	}
	waive(c, &f, d)
	f.BlocksRoot = f.Severity == failure && (d.stops == c.root.start || d.stops == c.root.applied)
	return f
}

// ByCause gives one finding for each cause: the first, which names the places of the others.
func ByCause(findings []Finding) []report.Finding {
	merged := []report.Finding{}
	firstOf, others := map[[2]string]int{}, map[int][]string{}
	for _, f := range findings {
		if f.cause != "" && f.Severity == failure {
			if first, ok := firstOf[[2]string{f.Rule, f.cause}]; ok {
				others[first] = append(others[first], fmt.Sprintf("%s:%d", f.File, f.Line))
				continue
			}
			firstOf[[2]string{f.Rule, f.cause}] = len(merged)
		}
		merged = append(merged, f.Finding)
	}
	for i, places := range others {
		merged[i].Message += fmt.Sprintf(" (and %d more with the same cause: %s)", len(places), list(slices.Compact(places)))
	}
	return merged
}

// list joins the first few items, and counts the rest.
func list(items []string) string {
	const shown = 4
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown-1], ", "), len(items)-shown+1)
	}
	return strings.Join(items, ", ")
}
