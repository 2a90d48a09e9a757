package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Findings prints a cluster's findings to stdout, grouped by rule, and then
// what its rebuild needs from outside git.
func (u *UI) Findings(cluster report.Checked) {
	u.mu.Lock()
	defer u.mu.Unlock()
	lines := []string{u.layout.heading(cluster)}
	for _, group := range groupFindings(cluster.Findings) {
		lines = append(append(lines, ""), u.layout.groupLines(group)...)
	}
	u.print(u.opts.Stdout, slices.Concat(lines, []string{""}, u.layout.closingLines(cluster))...)
}

// Diagnosis prints to stdout what was examined, the findings, and the rules that passed.
func (u *UI) Diagnosis(d report.Diagnosis) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var lines []string
	for _, subject := range d.Examined {
		lines = append(lines, u.out.paint(bold, "Examined")+" "+u.filter.line(subject))
	}
	if len(lines) > 0 {
		lines = append(lines, "")
	}
	for _, group := range groupFindings(d.Findings) {
		lines = append(append(lines, u.layout.groupLines(group)...), "")
	}
	if len(d.Passed) > 0 {
		lines = append(lines, u.out.paint(faint, u.out.hang("passed: ", "        ", strings.Join(d.Passed, ", "))))
	}
	u.print(u.opts.Stdout, append(lines, u.layout.tally(d.Count, u.layout.out.mark(report.Healthy)))...)
}

// Annotations is Findings as workflow commands of GitHub Actions.
func (u *UI) Annotations(cluster report.Checked) {
	u.mu.Lock()
	defer u.mu.Unlock()
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	lines := []string{u.layout.heading(cluster)}
	for _, f := range cluster.Findings {
		command, text := string(f.Severity), f.Message
		if f.Severity == report.SeverityNote {
			command = "notice"
		}
		if f.Fix != "" {
			text += "\nfix: " + f.Fix
		}
		var properties []string
		if f.File != "" {
			properties = append(properties, "file="+property.Replace(u.filter.text(f.File)))
		}
		if f.Line > 0 {
			properties = append(properties, fmt.Sprintf("line=%d", f.Line))
		}
		properties = append(properties, "title="+f.Rule)
		lines = append(lines, "::"+command+" "+strings.Join(properties, ",")+"::"+data.Replace(u.filter.text(text)))
	}
	u.print(u.opts.Stdout, append(lines, u.layout.closingLines(cluster)...)...)
}

// groupFindings keeps the order in which each rule and severity first appears.
func groupFindings(findings []report.Finding) [][]report.Finding {
	var groups [][]report.Finding
	for _, f := range findings {
		i := slices.IndexFunc(groups, func(group []report.Finding) bool { return group[0].Rule == f.Rule && group[0].Severity == f.Severity })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

// groupLines gives a fix once, after the last of the findings that share it.
func (l layout) groupLines(group []report.Finding) []string {
	colours := map[report.Severity]style{report.SeverityError: red, report.SeverityWarning: yellow}
	first := group[0]
	lines := []string{l.out.paint(cmp.Or(colours[first.Severity], cyan), string(first.Severity)+":") + " " + l.out.paint(bold, first.Rule)}
	for i, f := range group {
		place := f.File
		if f.Line > 0 {
			place = fmt.Sprintf("%s:%d", place, f.Line)
		}
		if place != "" {
			lines = append(lines, "  "+l.filter.line(place))
		}
		lines = append(lines, l.out.hang("    ", "    ", l.filter.line(f.Message)))
		if f.Fix != "" && (i == len(group)-1 || group[i+1].Fix != f.Fix) {
			lines = append(lines, l.out.hang("  "+l.out.paint(cyan, "fix:")+" ", "       ", l.filter.line(f.Fix)))
		}
	}
	return lines
}

func (l layout) heading(c report.Checked) string {
	return fmt.Sprintf("%s: %s and %s, on Flux %s and Kubernetes %s", l.out.paint(bold, "Cluster "+l.filter.line(c.Path)),
		report.Quantity(c.Kustomizations, "Kustomization"), report.Quantity(c.HelmReleases, "HelmRelease"), c.Flux, c.Kubernetes)
}

// tally starts with mark, unless there is an error.
func (l layout) tally(count func(report.Severity) int, mark string) string {
	failures := count(report.SeverityError)
	if failures > 0 {
		mark = l.out.mark(report.Failing)
	}
	return fmt.Sprintf("%s %s, %s, %s", mark, report.Quantity(failures, "error"),
		report.Quantity(count(report.SeverityWarning), "warning"), report.Quantity(count(report.SeverityNote), "note"))
}

func (l layout) closingLines(c report.Checked) []string {
	mark, read := l.out.mark(report.Healthy), fmt.Sprintf("Read %d of %s in full", c.Read.Kustomizations, report.Quantity(c.Kustomizations, "Kustomization"))
	if c.HelmReleases > 0 {
		read += fmt.Sprintf(", and %d of %s", c.Read.Charts, report.Quantity(c.HelmReleases, "chart"))
	}
	if c.MostlyUnread() {
		mark, read = l.out.paint(yellow, "?"), read+": too little to say that the cluster comes up"
	}
	lines := []string{l.tally(c.Count, mark), "  " + read + "."}
	for _, sentence := range c.BeforeFlux {
		lines = append(lines, "", l.out.hang("", "", l.filter.line(sentence)))
	}
	switch {
	case len(c.Outside) > 0:
	case c.Read.Kustomizations < c.Kustomizations:
		return append(lines, "", "What was read needs nothing from outside git.")
	default:
		return append(lines, "", "A rebuild needs nothing from outside git.")
	}
	lines = append(lines, "", l.out.paint(bold, "A rebuild needs from outside git:"))
	for _, need := range c.Outside {
		lines = append(lines, fmt.Sprintf("  %-6s  %s", need.Kind, l.filter.line(labelled(need.Name, need.Detail))))
	}
	return lines
}
