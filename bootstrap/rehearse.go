package bootstrap

// RehearsalOptions turn Up into a drill on a throwaway cluster.
type RehearsalOptions struct {
	Enabled bool
	// Ref is the branch, tag, commit or full ref to rehearse, in place of the
	// head of the branch that the cluster follows.
	Ref string
	// Include names held objects to release, each as KIND/NAMESPACE/NAME.
	Include []string
}

// Rehearsal is what a drill proved.
type Rehearsal struct{}
