package rekey

import (
	"io/fs"
	"path"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// neighbour is another cluster, and what git says about its key.
type neighbour struct {
	Cluster
	// recipients are those of its rule, and of the files that are its alone.
	recipients []string
	// ownKeys are those that its rule names and ours does not. With no rule of
	// its own, its files stand in for one.
	ownKeys    []string
	hasOwnRule bool
	// ourKeys are those that the rotating cluster's rule names.
	ourKeys []string
	// sharesKey is set unless git shows that its key is not an old one of ours.
	sharesKey bool
}

// mayDecryptWith lists the recipients of a file that may be the neighbour's key.
func (n neighbour) mayDecryptWith(file File) []string {
	if !sets.Overlap(n.recipients, file.Recipients) {
		return sets.Without(file.Recipients, n.ourKeys)
	}
	return sets.Common(file.Recipients, n.ownKeys)
}

func (r Rotation) uses(other Cluster, file string) bool {
	return other.reads(file) || tree.Within(other.Path, path.Dir(file)) && !tree.Within(r.Cluster.Path, file)
}

func (r Rotation) neighbours(fsys fs.FS, files []File) ([]neighbour, error) {
	var all []neighbour
	for _, other := range r.Others {
		ours, err := RuleFor(fsys, SampleFile(r.Cluster.Path))
		if err != nil {
			return nil, err
		}
		rule, err := RuleFor(fsys, SampleFile(other.Path))
		if err != nil {
			return nil, err
		}
		n := neighbour{Cluster: other, recipients: rule.Recipients, ourKeys: ours.Recipients}
		for _, file := range files {
			if r.uses(other, file.Name) && !r.Cluster.reads(file.Name) {
				n.recipients = sets.Union(n.recipients, file.Recipients)
			}
		}
		n.ownKeys = sets.Without(n.recipients, n.ourKeys)
		if n.hasOwnRule = len(rule.Recipients) > 0 && !rule.Same(ours); n.hasOwnRule {
			n.ownKeys = sets.Without(rule.Recipients, n.ourKeys)
		}
		n.sharesKey = len(n.recipients) == 0 || sets.Overlap(n.recipients, r.Retired())
		all = append(all, n)
	}
	return all, nil
}

// sharerOf names a cluster that might lose the file with the old key, or is "".
func (r Rotation) sharerOf(file File, neighbours []neighbour) string {
	for _, other := range neighbours {
		if sets.Overlap(file.Recipients, r.Retired()) && r.uses(other.Cluster, file.Name) && (other.sharesKey || !sets.Overlap(other.recipients, file.Recipients)) {
			return other.Path
		}
	}
	return ""
}
