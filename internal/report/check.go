package report

// Requirement is something that a rebuild needs and git does not hold.
type Requirement struct {
	// Kind is "key", "secret", "object", "source", "node" or "volume".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Detail says what it is for, or what becomes of it.
	Detail string `json:"detail"`
}

// Coverage counts what `check` could read of a cluster.
type Coverage struct {
	// Kustomizations are those that were read in full.
	Kustomizations int `json:"kustomizations"`
	// Charts are the HelmReleases whose chart was rendered.
	Charts int `json:"charts"`
}

// Checked is what `check` has learnt about one cluster.
type Checked struct {
	Path string `json:"path"`
	// Flux and Kubernetes are the minor versions checked against, such as "2.9".
	Flux       string `json:"flux"`
	Kubernetes string `json:"kubernetes"`
	// Kustomizations counts the root too.
	Kustomizations int      `json:"kustomizations"`
	HelmReleases   int      `json:"helmReleases"`
	Read           Coverage `json:"read"`
	// BeforeFlux says, in a sentence each, what `up` puts in before Flux.
	BeforeFlux []string      `json:"beforeFlux,omitempty"`
	Findings   []Finding     `json:"findings"`
	Outside    []Requirement `json:"outside"`
	// Graph is the start-up order in Mermaid, if it was asked for.
	Graph string `json:"graph,omitempty"`
}

// FindingsOf lists one that several clusters share only once. It is never nil.
func FindingsOf(clusters []Checked) []Finding {
	all, seen := []Finding{}, map[Finding]bool{}
	for _, cluster := range clusters {
		for _, finding := range cluster.Findings {
			if !seen[finding] {
				seen[finding], all = true, append(all, finding)
			}
		}
	}
	return all
}

// MostlyUnread reports whether at least half of the Kustomizations were not read in full.
func (c Checked) MostlyUnread() bool { return 2*c.Read.Kustomizations <= c.Kustomizations }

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
