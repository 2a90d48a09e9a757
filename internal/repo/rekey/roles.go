package rekey

import (
	"bytes"
	"slices"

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

// isGenerated reports whether pilotlight wrote the rule for a cluster, and so
// put the cluster's key first. People too write an expression with no folder.
func (r Rule) isGenerated(clusterPath string) bool {
	return len(r.Recipients) > 0 && r.PathRegex == r.RegexFor(clusterPath) && r.Relative(clusterPath) != "."
}

func backupNote(recipient string) []byte { return []byte("# " + recipient + " is a backup key\n") }

// BackupNotes gives comments for the keys that a cluster is seeded with, if they
// stand in for its own, which is not at hand. A rotation goes by those comments.
func BackupNotes(rule Rule, clusterPath string, seeded, atHand []string) []byte {
	var notes []byte
	if rule.isGenerated(clusterPath) && !slices.Contains(atHand, rule.Recipients[0]) {
		for _, recipient := range sets.Common(seeded, rule.Recipients[1:]) {
			notes = append(notes, backupNote(recipient)...)
		}
	}
	return notes
}

// Holdings say who has which key when a rotation starts.
type Holdings struct {
	// Cluster are the keys that the root decrypts with, and Machine the user's.
	Cluster, Machine []string
	// Entries are the data of the root's Secret, with any BackupNotes.
	Entries map[string][]byte
	// New is the key to rotate to.
	New string
	// Kept and Removed are the recipients that the user has named as such.
	Kept, Removed []string
}

func (h Holdings) isNotedAsBackup(recipient string) bool {
	for _, entry := range h.Entries {
		if bytes.Contains(entry, backupNote(recipient)) {
			return true
		}
	}
	return false
}

// AssignRoles tells the cluster's own key from a backup key that it was rebuilt
// with. A backup key leaves the cluster but stays a recipient, and the new key
// takes the place of the lost one. Where that is in doubt, it refuses.
func AssignRoles(rule Rule, clusterPath string, h Holdings) (backup, lost []string, err error) {
	held := sets.Without(h.Cluster, []string{h.New})
	backup = sets.Common(held, h.Kept)
	if len(rule.Recipients) == 0 {
		return backup, nil, nil
	}
	first, generated := rule.Recipients[0], rule.isGenerated(clusterPath)
	for _, key := range sets.Without(sets.Common(rule.Recipients[1:], held), sets.Union(h.Kept, h.Removed)) {
		switch {
		case generated && h.isNotedAsBackup(key):
			backup = append(backup, key)
			lost = sets.Without([]string{first}, sets.Union(h.Cluster, h.Kept, []string{h.New}))
		case !generated && slices.Contains(sets.Union(h.Cluster, h.Machine, []string{h.New}), first):
			// The user's own rule starts with a key that is not lost.
		default:
			return nil, nil, report.Errorf(report.Refused, "cannot tell whether the cluster holds its own key or a backup key").
				WithDetails("the cluster holds:    "+key, "its rule starts with: "+first+" ("+rule.Config+")").
				WithHint("if the key that it holds is its own, add --remove-recipient %s; if it is a backup key, add --age-recipient %[1]s, and name the lost key with --remove-recipient", key)
		}
	}
	return backup, lost, nil
}
