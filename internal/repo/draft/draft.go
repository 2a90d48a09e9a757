// Package draft collects the edits that a command wants to make to a
// repository, and renders the cluster's tree with and without them, so that a
// commit is known to do what it says before it is pushed. Start at New.
package draft

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Draft is a repository's head and the edits that are not pushed yet. Once the
// editing is over and Tree has been called, it is safe for concurrent reads.
type Draft struct {
	options tree.Options
	head    fs.FS
	before  *tree.Tree
	after   *tree.Tree // nil while it is out of date
	// rekeyed says that before was rendered with other keys than after.
	rekeyed bool
	created []string
	// removed are the Secrets that are meant to go from files that stay.
	removed []report.Ref
	intent  Intent

	chooseRecipients RecipientChooser

	closed []Commit
	// The open commit, and the files that it starts from.
	base    fs.FS
	edits   map[string]git.Edit
	reasons []string
}

// New renders the cluster that options name, as head has it.
func New(head fs.FS, options tree.Options) *Draft {
	before := tree.Render(head, options)
	return &Draft{options: options, head: head, before: before, after: before, base: head, edits: map[string]git.Edit{}}
}

// Before is the tree without the edits.
func (d *Draft) Before() *tree.Tree { return d.before }

// Head is the repository without the edits.
func (d *Draft) Head() fs.FS { return d.head }

// Baseline is the tree to compare Tree with: it is rendered with the same keys,
// and has only the given edits.
func (d *Draft) Baseline(edits []git.Edit) *tree.Tree {
	if len(edits) == 0 && !d.rekeyed {
		return d.before
	}
	return tree.Render(git.Overlay(d.head, edits), d.options)
}

// RenderOther renders another cluster of the repository from files. What that
// cluster has outside git is not known.
func (d *Draft) RenderOther(files fs.FS, cluster string) *tree.Tree {
	return tree.Render(files, tree.Options{Path: cluster, URL: d.options.URL, Keys: d.options.Keys})
}

// Tree is the tree with the edits so far.
func (d *Draft) Tree() *tree.Tree {
	if d.after == nil {
		d.after = tree.Render(d.FS(), d.options)
	}
	return d.after
}

// UseKeys changes the keys that later renderings decrypt with.
func (d *Draft) UseKeys(keys tree.Decrypter) {
	d.options.Keys, d.after, d.rekeyed = keys, nil, true
}

// FS is the repository with the edits so far.
func (d *Draft) FS() fs.FS {
	if len(d.edits) == 0 {
		return d.base
	}
	return git.Overlay(d.base, d.openEdits())
}

func (d *Draft) openEdits() []git.Edit {
	var edits []git.Edit
	for _, name := range slices.Sorted(maps.Keys(d.edits)) {
		edits = append(edits, d.edits[name])
	}
	return edits
}

// Exists reports whether there is a file or folder of that name.
func (d *Draft) Exists(name string) bool {
	_, err := fs.Lstat(d.FS(), name)
	return err == nil
}

// Create adds a file of objects. It never replaces one with other content.
func (d *Draft) Create(name string, content []byte) error {
	d.created = append(d.created, name)
	return d.Edit(name, func(present []byte) ([]byte, error) {
		if present != nil && !bytes.Equal(present, content) {
			return nil, report.Errorf(report.Refused, "the file exists, but Flux does not apply from it what pilotlight would write there").
				WithHint("list it in its kustomization.yaml if it is meant to be applied, or else move it away")
		}
		return content, nil
	})
}

// Edit passes a file through change, which gets nil for a file that is missing.
// Any object of the file is then meant to change.
func (d *Draft) Edit(name string, change func([]byte) ([]byte, error)) error {
	d.intendPath(name)
	return d.edit(name, change)
}

func (d *Draft) edit(name string, change func([]byte) ([]byte, error)) error {
	if tree.IsForeign(name) {
		return cannotEdit(name, errors.New("it belongs to another repository"))
	}
	if info, err := fs.Lstat(d.FS(), name); err == nil && !info.Mode().IsRegular() {
		return cannotEdit(name, errors.New("it is a folder or a symbolic link"))
	}
	present, err := fs.ReadFile(d.FS(), name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cannotEdit(name, err)
	}
	content, err := change(present)
	if err != nil {
		return cannotEdit(name, err)
	}
	if !bytes.Equal(present, content) {
		d.edits[name], d.after = git.Edit{Path: name, Content: content}, nil
	}
	return nil
}

func cannotEdit(name string, err error) error {
	if problem, explained := errors.AsType[*report.Error](err); explained {
		problem.Hint = strings.Replace(problem.Hint, "secrets mend FILE", "secrets mend "+name, 1)
		return fmt.Errorf("cannot write %s: %w", name, err)
	}
	return report.Errorf(report.Refused, "cannot write %s: %w", name, err).
		WithHint("make this change by hand, push it, and run the command again")
}

// Delete removes a file.
func (d *Draft) Delete(name string) {
	d.intendPath(name)
	d.edits[name], d.after = git.Edit{Path: name, Delete: true}, nil
}
