package rekey

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Cluster is a cluster's folder, and the encrypted files that its Flux reads.
type Cluster struct {
	Path  string
	Reads []string
}

func (c Cluster) reads(file string) bool { return slices.Contains(c.Reads, file) }

// Rotation moves one cluster's share of a repository from its old keys to a new
// one. A second Rotation of the result changes nothing.
type Rotation struct {
	// New is one identity. Keys are all that are at hand, the other two included.
	Old, New, Keys secrets.Keyring
	Cluster        Cluster
	Others         []Cluster
}

// Leftover is a file that an old key still opens.
type Leftover struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
}

// Apply re-encrypts the files with new data keys, and updates the rules.
func (r Rotation) Apply(d *draft.Draft) ([]Leftover, error) {
	files := Find(d.FS())
	neighbours, err := r.neighbours(d, files)
	if err != nil {
		return nil, err
	}
	var left []Leftover
	var needs []need
	for _, file := range files {
		if !Overlap(file.Recipients, r.Old.Recipients()) {
			needs = append(needs, need{file: file.Name, ours: r.Cluster.reads(file.Name)})
			continue
		}
		sharer := r.sharerOf(file, neighbours)
		needs = append(needs, need{file: file.Name, ours: sharer == "" || r.Cluster.reads(file.Name), theirs: sharer != ""})
		if err := r.reencrypt(d, file, sharer != ""); err != nil {
			left = append(left, Leftover{file.Name, err.Error()})
		} else if sharer != "" {
			left = append(left, Leftover{file.Name, fmt.Sprintf("the cluster %s uses it, with that key", sharer)})
		}
	}
	for _, other := range neighbours {
		needs = append(needs, need{file: SampleFile(other.Path), theirs: other.sharesKey})
	}
	return left, r.updateRules(d, needs)
}

func (r Rotation) reencrypt(d *draft.Draft, file File, keepOld bool) error {
	recipients := r.replaced(file.Recipients)
	if keepOld {
		if !r.Cluster.reads(file.Name) || Overlap(file.Recipients, r.New.Recipients()) {
			return nil
		}
		recipients = Union(file.Recipients, r.New.Recipients())
	}
	data, err := r.Keys.Reencrypt(file.Data, file.Format, recipients)
	if err != nil {
		return err
	}
	return d.Edit(file.Name, func([]byte) ([]byte, error) { return data, nil })
}

// replaced puts the new recipient where the first old one stood.
func (r Rotation) replaced(recipients []string) []string {
	result := slices.Clone(recipients)
	for i, recipient := range result {
		if !r.Old.Only(recipient).Empty() {
			result[i] = r.New.Recipients()[0]
		}
	}
	return Union(result)
}

// neighbour is another cluster, and what git says about its key.
type neighbour struct {
	Cluster
	// recipients are those of its rule, and of the files that are its alone.
	recipients []string
	// sharesKey is set unless git shows that its key is not an old one of ours.
	sharesKey bool
}

func (r Rotation) uses(other Cluster, file string) bool {
	return other.reads(file) || draft.Within(other.Path, path.Dir(file)) && !draft.Within(r.Cluster.Path, file)
}

func (r Rotation) neighbours(d *draft.Draft, files []File) ([]neighbour, error) {
	var all []neighbour
	for _, other := range r.Others {
		rule, err := RuleFor(d.FS(), SampleFile(other.Path))
		if err != nil {
			return nil, err
		}
		n := neighbour{Cluster: other, recipients: rule.Recipients}
		for _, file := range files {
			if r.uses(other, file.Name) && !r.Cluster.reads(file.Name) {
				n.recipients = Union(n.recipients, file.Recipients)
			}
		}
		n.sharesKey = len(n.recipients) == 0 || Overlap(n.recipients, r.Old.Recipients())
		all = append(all, n)
	}
	return all, nil
}

// sharerOf names a cluster that might lose the file with the old key, or is "".
func (r Rotation) sharerOf(file File, neighbours []neighbour) string {
	var sharer string
	for _, other := range neighbours {
		if r.uses(other.Cluster, file.Name) && (other.sharesKey || !Overlap(other.recipients, file.Recipients)) {
			sharer = cmp.Or(sharer, other.Path)
		}
	}
	return sharer
}
