package rekey

import (
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Candidates are the public keys that a cluster with no encrypted file and no
// rule of its own might take.
type Candidates struct {
	// AtHand are the user's keys. Named says that they come from --age-key-file,
	// and were not merely found on this machine.
	AtHand []string
	Named  bool
	// InCluster are those that the cluster has, and InRule those of a rule that covers its folder.
	InCluster, InRule []string
	// MadeForIt are those that an interrupted run has generated for this very cluster.
	MadeForIt []string
	// Backup keys stay out of the cluster, and so do OtherClusters' unless they are named.
	Backup, OtherClusters []string
}

// Choose gives the cluster's key, or "" if it needs a new one. A key that merely
// lies on this machine is never taken: it may be retired, or somebody's own.
func (c Candidates) Choose() (string, error) {
	free := sets.Without(c.AtHand, c.Backup)
	if !c.Named {
		free = sets.Without(free, c.OtherClusters)
	}
	choices := sets.Union(sets.Common(c.AtHand, c.InCluster), sets.Common(free, c.InRule))
	switch {
	case len(choices) > 0, !c.Named:
	case len(free) > 1:
		return "", report.Errorf(report.Refused, "--age-key-file holds %d keys, and nothing says which of them is for this new cluster", len(free)).
			WithHint("give a file with that key alone, or leave the option out to have a key generated")
	default:
		choices = free
	}
	return append(sets.Union(choices, c.InCluster, sets.Common(free, c.MadeForIt)), "")[0], nil
}
