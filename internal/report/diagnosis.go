package report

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
