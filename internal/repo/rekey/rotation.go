package rekey

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Cluster is a cluster's folder, and the encrypted files that its Flux reads.
type Cluster struct {
	Path  string
	Reads []string
}

func (c Cluster) reads(file string) bool { return slices.Contains(c.Reads, file) }

// Rotation moves one cluster's share of a repository from its old keys to a new
// one, and gives each file the recipients of its rule. A second Rotation of the
// result changes nothing.
type Rotation struct {
	// Old are the keys that leave the cluster, and New is one identity. Keys are
	// all that are at hand, the other two included.
	Old, New, Keys secrets.Keyring
	// Backup are those of Old that stay recipients. Lost is a former key of the
	// cluster, which it does not hold. AssignRoles finds both.
	Backup, Lost []string
	// Removed are recipients to take out of files and rules.
	Removed []string
	// Tenants are the other keys that the cluster decrypts with. A file keeps
	// them even if its rule does not name them.
	Tenants []string
	Cluster Cluster
	Others  []Cluster
}

// Leftover is a file that an old or a removed key still opens.
type Leftover struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
	// Foreign says that it was left on purpose, since it is not this cluster's alone.
	Foreign bool `json:"-"`
}

func (r Rotation) newKey() string { return r.New.Recipients()[0] }

// Retired lists the recipients whose place the new key takes.
func (r Rotation) Retired() []string {
	return sets.Union(sets.Without(r.Old.Recipients(), r.Backup), r.Lost)
}

func (r Rotation) removed() []string { return sets.Without(r.Removed, r.Retired()) }

// Apply re-encrypts the files with new data keys, and updates the rules.
func (r Rotation) Apply(d *draft.Draft) ([]Leftover, error) {
	files := Find(d.FS())
	neighbours, err := r.neighbours(d.FS(), files)
	if err != nil {
		return nil, err
	}
	left := r.ageFiles(d.FS())
	var needs []need
	for _, file := range files {
		sharer, reads := r.sharerOf(file, neighbours), r.Cluster.reads(file.Name)
		owner, ours := r.ownerOf(file, neighbours)
		needs = append(needs, need{file: file.Name, ours: ours, theirs: sharer != ""})
		if ours {
			recipients, err := r.recipientsFor(d.FS(), file, neighbours)
			if err != nil {
				return nil, err
			}
			if !sets.Equal(recipients, file.Recipients) {
				if err := file.Reencrypt(d, r.Keys, recipients); errors.Is(err, secrets.ErrNoPublicKey) {
					return nil, fmt.Errorf("cannot encrypt %s anew: %w", file.Name, err)
				} else if err != nil {
					left = append(left, Leftover{File: file.Name, Reason: err.Error()})
					continue
				}
			}
		}
		switch {
		case sharer != "":
			left = append(left, Leftover{file.Name, fmt.Sprintf("the cluster %s uses it, with the old key", sharer), true})
		case !ours && !reads && sets.Overlap(file.Recipients, r.Removed):
			left = append(left, Leftover{file.Name, "a removed recipient opens it, but " + owner, true})
		}
	}
	for _, other := range neighbours {
		needs = append(needs, need{file: SampleFile(other.Path), theirs: other.sharesKey})
	}
	return left, r.updateRules(d, needs)
}

// ageFiles lists what the age program has encrypted to a key that is to be retired.
func (r Rotation) ageFiles(fsys fs.FS) []Leftover {
	var left []Leftover
	for _, name := range regularFiles(fsys) {
		data, _ := fs.ReadFile(fsys, name) // What cannot be read shows no sign of age.
		if r.Old.Only(r.Retired()...).OpensAgeFile(data) {
			left = append(left, Leftover{File: name, Reason: "the age program has encrypted it, and pilotlight rewrites only sops files"})
		}
	}
	return left
}

// ownerOf reports whether the rotation may rewrite a file, and if not, why.
func (r Rotation) ownerOf(file File, neighbours []neighbour) (reason string, ours bool) {
	if r.Cluster.reads(file.Name) {
		return "", true
	}
	if sets.Overlap(file.Recipients, r.Retired()) {
		return "", r.sharerOf(file, neighbours) == ""
	}
	if i := slices.IndexFunc(neighbours, func(other neighbour) bool { return r.uses(other.Cluster, file.Name) }); i >= 0 {
		return "it belongs to the cluster " + neighbours[i].Path, false
	}
	viaBackup := sets.Overlap(file.Recipients, r.Backup) && sets.Overlap(file.Recipients, r.Removed)
	return "it is not encrypted to this cluster's key", viaBackup || slices.Contains(file.Recipients, r.newKey())
}

// recipientsFor gives the recipients of the file's rule, if that names the
// cluster's key, and otherwise its own. Either way it keeps the keys that a
// tenant or another cluster decrypts it with.
func (r Rotation) recipientsFor(fsys fs.FS, file File, neighbours []neighbour) ([]string, error) {
	recipients := r.replaced(file.Recipients)
	if !slices.Contains(recipients, r.newKey()) {
		return recipients, nil // It is a tenant's.
	}
	rule, err := RuleFor(fsys, file.Name)
	if err != nil {
		return nil, err
	}
	kept, notTheirs := sets.Common(file.Recipients, r.Tenants), []string(nil)
	for _, other := range neighbours {
		theirs := sets.Without(other.mayDecryptWith(file), r.Retired())
		switch {
		case !r.uses(other.Cluster, file.Name):
			notTheirs = sets.Union(notTheirs, sets.Without(other.ownKeys, file.Recipients))
		case sets.Overlap(theirs, r.Removed) && (other.hasOwnRule || !sets.Overlap(sets.Without(file.Recipients, r.Removed), other.recipients)):
			return nil, report.Errorf(report.Refused, "the cluster %s may need %s to decrypt %s", other.Path, sets.Common(theirs, r.Removed)[0], file.Name).
				WithHint("remove that recipient from the cluster %s first", other.Path)
		default:
			kept = sets.Union(kept, sets.Without(theirs, r.Removed))
		}
	}
	if !rule.KeyServices && !file.KeyServices && sets.Overlap(rule.Recipients, sets.Union(r.Retired(), r.Backup, r.New.Recipients())) {
		recipients = sets.Union(sets.Without(r.replaced(rule.Recipients), notTheirs), r.New.Recipients(), kept)
	}
	if r.sharerOf(file, neighbours) != "" {
		recipients = sets.Union(sets.Common(file.Recipients, r.Retired()), recipients)
	}
	return recipients, nil
}

// replaced puts the new recipient where the first old one stood, and leaves out
// the removed ones.
func (r Rotation) replaced(recipients []string) []string {
	result := sets.Union(sets.Without(r.swapped(recipients), r.removed()))
	onlyBackup := sets.Overlap(result, r.Backup) && !sets.Overlap(result, r.Tenants) && !slices.Contains(result, r.newKey())
	if onlyBackup || len(result) == 0 && len(recipients) > 0 {
		return sets.Union(r.New.Recipients(), result)
	}
	return result
}

// swapped is what replacing the old keys in a text gives.
func (r Rotation) swapped(recipients []string) []string {
	result := slices.Clone(recipients)
	for i, recipient := range result {
		if slices.Contains(r.Retired(), recipient) {
			result[i] = r.newKey()
		}
	}
	return result
}
