package report

// Requirement is something that a rebuild needs and git does not hold.
type Requirement struct {
	// Kind is "key", "secret", "source" or "volume".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Detail says what it is for, or what becomes of it.
	Detail string `json:"detail"`
}
