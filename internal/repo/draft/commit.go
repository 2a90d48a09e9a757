package draft

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/textdiff"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Commit is a set of edits that go together.
type Commit struct {
	Message string
	Edits   []git.Edit
	// Files describes the edits to the user.
	Files []report.Change
}

// Because gives a reason for the open commit, as an imperative line. The first
// is the commit's subject.
func (d *Draft) Because(reason string) {
	reason = strings.Join(strings.Fields(reason), " ")
	if !slices.Contains(d.reasons, reason) {
		d.reasons = append(d.reasons, reason)
	}
}

// Split ends the open commit. Later edits go into the next one.
func (d *Draft) Split() {
	d.closed = d.Commits()
	d.base, d.edits, d.reasons = d.FS(), map[string]git.Edit{}, nil
}

// Commits lists what there is to push, in order.
func (d *Draft) Commits() []Commit {
	if len(d.edits) == 0 {
		return d.closed
	}
	open := Commit{Message: message(d.reasons), Edits: d.openEdits()}
	for _, edit := range open.Edits {
		open.Files = append(open.Files, describe(d.base, edit))
	}
	return append(slices.Clone(d.closed), open)
}

func message(reasons []string) string {
	if len(reasons) == 0 {
		return "Update the cluster's definition\n"
	}
	var text strings.Builder
	text.WriteString(reasons[0] + "\n")
	if len(reasons) > 1 {
		text.WriteString("\n")
		for _, reason := range reasons[1:] {
			text.WriteString("- " + reason + "\n")
		}
	}
	return text.String()
}

func describe(base fs.FS, edit git.Edit) report.Change {
	change := report.Change{Verb: report.Update, Ref: report.Ref{Kind: "File", Name: edit.Path}}
	before, err := fs.ReadFile(base, edit.Path)
	if err != nil {
		change.Verb = report.Create
	}
	_, envelope, encrypted := secrets.Identify(edit.Content)
	_, _, wasEncrypted := secrets.Identify(before)
	switch {
	case edit.Delete:
		change.Verb = report.Delete
	case encrypted:
		change.Diff = "+ *** (encrypted to " + strings.Join(envelope.Recipients, ", ") + ")\n"
	case wasEncrypted: // A dry run shows even a commit that is refused.
		change.Diff = "+ *** (no longer encrypted)\n"
	default:
		change.Diff = textdiff.Unified(string(before), string(edit.Content))
	}
	return change
}
