package report

import "time"

// ExpiryNotice is how long before its end a credential is warned of. A restart
// of k3s renews its certificates by then.
const ExpiryNotice = 30 * 24 * time.Hour

// Expiry is the end of a credential.
type Expiry struct {
	What string `json:"what"`
	// At is zero if the credential has no end, or if that is not known.
	At time.Time `json:"at,omitzero"`
	// Rejected says that its server no longer takes it.
	Rejected bool   `json:"rejected,omitempty"`
	Hint     string `json:"hint"`
}

// IsNear reports whether the user should be told.
func (e Expiry) IsNear(now time.Time) bool {
	return e.Rejected || !e.At.IsZero() && e.At.Sub(now) < ExpiryNotice
}

// Describe says what ends, and when.
func (e Expiry) Describe(now time.Time) string {
	switch date := e.At.UTC().Format(time.DateOnly); {
	case e.Rejected:
		return e.What + " has expired or was revoked"
	case e.At.Before(now):
		return e.What + " expired on " + date
	default:
		return e.What + " expires on " + date
	}
}
