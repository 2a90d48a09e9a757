package check

import (
	"cmp"
	"fmt"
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
	// topic, if set, is shared by findings with one cause. Unless they are
	// errors, the first stands for them all.
	topic   string
	fluxAPI bool
}

func (c *cluster) report(d draft) { c.drafts = append(c.drafts, d) }

// conclude turns the drafts into findings.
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
	f := Finding{
		Finding: report.Finding{Rule: d.rule, Severity: d.severity, File: d.file, Line: d.line, Message: d.message, Fix: d.fix},
		FluxAPI: d.fluxAPI,
	}
	if d.stops != nil {
		f.Subject = d.stops.subject()
		if f.Severity == failure && d.rule != RuleMissingDependency && d.stops.of.dormant() {
			f.Severity = warning
			f.Message += "; it fails once it is no longer suspended"
		}
	}
	c.waive(&f, d)
	f.BlocksRoot = f.Severity == failure && (d.stops == c.root.start || d.stops == c.root.applied)
	return f
}

// list joins the first few items, and counts the rest.
func list(items []string) string {
	const shown = 4
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown-1], ", "), len(items)-shown+1)
	}
	return strings.Join(items, ", ")
}
