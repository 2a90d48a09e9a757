package report

// GapState says what `adopt` does about a Gap.
type GapState string

// The values appear in JSON output.
const (
	// Chosen is what this run commits.
	Chosen GapState = "chosen"
	// Adoptable is what it would commit if it were run with no names.
	Adoptable GapState = "adoptable"
	// Manual is what the user has to put in git.
	Manual GapState = "manual"
	// Unsure is what an unknown program has made, and may make again.
	Unsure GapState = "unsure"
	// BackedUp is a Secret that the backup saves, and a rebuild restores.
	BackedUp GapState = "backed-up"
	// Obsolete is a copy of what the cluster no longer has, or a controller now makes.
	Obsolete GapState = "obsolete"
)

// Gap is a difference between a living cluster and its rebuild.
type Gap struct {
	// Ref has the kind Release for a Helm release, and NodeLabel for a label.
	Ref
	State  GapState `json:"state"`
	Reason string   `json:"reason"`
	// File is where git has, or would have, the adopted copy.
	File string `json:"file,omitempty"`
}
