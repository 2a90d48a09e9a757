package report

// Verb says what a Change does to its subject.
type Verb string

// The verbs appear in JSON output.
const (
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
)

// Change describes one write to the cluster, to git or to the local disk.
type Change struct {
	Verb Verb `json:"verb"`
	Ref
	// Diff is a unified diff in which secret values are masked.
	Diff string `json:"diff,omitempty"`
	// Credential is set where the write gives Flux a credential for git.
	Credential Credential `json:"credential,omitzero"`
}
