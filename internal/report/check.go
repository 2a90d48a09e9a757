package report

// Requirement is something that a rebuild needs and git does not hold.
type Requirement struct {
	// Kind is "key", "secret", "source" or "volume".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Detail says what it is for, or what becomes of it.
	Detail string `json:"detail"`
}

// Checked is what `check` has learnt about one cluster.
type Checked struct {
	Path string `json:"path"`
	// Flux and Kubernetes are the minor versions checked against, such as "2.9".
	Flux       string `json:"flux"`
	Kubernetes string `json:"kubernetes"`
	// Kustomizations counts the root too.
	Kustomizations int           `json:"kustomizations"`
	HelmReleases   int           `json:"helmReleases"`
	Findings       []Finding     `json:"findings"`
	Outside        []Requirement `json:"outside"`
	// Graph is the start-up order in Mermaid, if it was asked for.
	Graph string `json:"graph,omitempty"`
}

// Count says how many of the findings have a severity.
func (c Checked) Count(severity Severity) int {
	n := 0
	for _, f := range c.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}
