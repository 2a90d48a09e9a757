package bootstrap

// RehearsalOptions turn Up into a drill on a throwaway cluster.
type RehearsalOptions struct {
	Enabled bool
}

// Rehearsal is what a drill proved.
type Rehearsal struct{}
