package report

// Rehearsal is what a drill proved.
type Rehearsal struct {
	// Commit is the one that was rehearsed.
	Commit string `json:"commit"`
	// Isolated says that the cluster was seen to enforce NetworkPolicies. Where
	// it was not, only the workloads that were included have started.
	Isolated bool `json:"isolated"`
	// Up are the objects of Flux that turned ready.
	Up []Rehearsed `json:"up"`
	// Held were kept from running, or wait for what was.
	Held []Rehearsed `json:"held"`
	// Failed are the root causes of a drill that did not come up.
	Failed []Rehearsed `json:"failed"`
	// NotProven is what a recovery needs and the drill could not try.
	NotProven []Rehearsed `json:"notProven"`
	// Placeholders are the Secrets of git that had no real value.
	Placeholders []Rehearsed `json:"placeholders"`
	// Decrypted are the files that the age key opened, outside the cluster.
	Decrypted []string `json:"decrypted"`
	// Restored are the volumes and the saved Secrets that the backup gave back whole, if it was tried.
	Restored []Rehearsed `json:"restored,omitempty"`
	// Seconds is how long the drill took.
	Seconds float64 `json:"seconds"`
}

// Rehearsed is an object or a file, and why it is on its list.
type Rehearsed struct {
	Ref
	Reason string `json:"reason,omitempty"`
}
