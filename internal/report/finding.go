package report

import (
	"fmt"
	"strings"
)

// Severity says how sure a Finding is, and how much it matters.
type Severity string

// The severities are a public contract.
const (
	SeverityError   Severity = "error" // it will not come up
	SeverityWarning Severity = "warning"
	SeverityNote    Severity = "note"
)

// Finding is one thing that a rule has to say about a repository, a cluster or a machine.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	// File is relative to the repository's root; for a machine, it is a path to open.
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// AsError makes the finding a reason for a command to fail.
func (f Finding) AsError(code Code) error {
	place := f.File
	if f.Line > 0 {
		place = fmt.Sprintf("%s:%d", place, f.Line)
	}
	return Errorf(code, "%s (%s)", strings.TrimPrefix(place+": "+f.Message, ": "), f.Rule).WithHint("%s", f.Fix)
}

// Diagnosis is what `doctor` has learnt.
type Diagnosis struct {
	// Examined describes each thing that was looked at.
	Examined []string  `json:"examined"`
	Findings []Finding `json:"findings"`
	// Passed names the rules that had something to judge by, and found nothing.
	Passed []string `json:"passed"`
}

// NewDiagnosis has empty lists, which JSON gives as [] and not as null.
func NewDiagnosis() Diagnosis {
	return Diagnosis{Examined: []string{}, Findings: []Finding{}, Passed: []string{}}
}

// Count says how many of the findings have a severity.
func (d Diagnosis) Count(severity Severity) int { return Checked{Findings: d.Findings}.Count(severity) }
