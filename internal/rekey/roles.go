package rekey

import (
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Holdings say who has which key when a rotation starts.
type Holdings struct {
	// Cluster are the keys that the root decrypts with, and Machine the user's.
	Cluster, Machine []string
	// New is the key to rotate to. Resuming says that an earlier run has added it.
	New      string
	Resuming bool
	// Kept and Removed are the recipients that the user has named as such.
	Kept, Removed []string
}

// AssignRoles tells the cluster's own key from a backup key that it was rebuilt
// with. A backup key leaves the cluster but stays a recipient, and the new key
// takes the place of the lost one. In a rule that pilotlight wrote, the cluster's
// key comes first. Where git and the keys leave a doubt, it refuses.
func AssignRoles(rule Rule, clusterPath string, h Holdings) (backup, lost []string, err error) {
	held := Without(h.Cluster, []string{h.New})
	backup = Common(held, h.Kept)
	if len(rule.Recipients) == 0 {
		return backup, nil, nil
	}
	first := rule.Recipients[0]
	firstIsKnown := first == h.New || slices.Contains(h.Cluster, first) || slices.Contains(h.Machine, first)
	// An expression with no folder in it is one that people write too.
	generated := rule.PathRegex == rule.RegexFor(clusterPath) && rule.Relative(clusterPath) != "."

	switch undecided := Without(Common(rule.Recipients[1:], held), Union(h.Kept, h.Removed)); {
	case len(undecided) == 0, !generated && firstIsKnown:
	case generated && (!firstIsKnown || first == h.New && h.Resuming):
		backup = Union(backup, undecided)
	default:
		return nil, nil, report.Errorf(report.Refused, "cannot tell whether the cluster holds its own key or a backup key").
			WithDetails("the cluster holds:    "+undecided[0], "its rule starts with: "+first+" ("+rule.Config+")").
			WithHint("if it is the cluster's own, add --remove-recipient %s; if it is a backup key, add --age-recipient %[1]s, and name the lost key with --remove-recipient", undecided[0])
	}
	if generated && !firstIsKnown && len(backup) > 0 && !slices.Contains(h.Kept, first) {
		lost = []string{first}
	}
	return backup, lost, nil
}
