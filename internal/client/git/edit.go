package git

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Edit writes or deletes one file. Of several for one path the last counts, and
// deleting a file that is not there does nothing.
type Edit struct {
	// Path is relative to the repository's root, with forward slashes.
	Path    string
	Content []byte
	Delete  bool
}

// Overlay returns base as it would be after the edits, with the interfaces of
// Repository.FS. As in git, a folder vanishes with its last file. Whether Push
// would take the edits is for Repository.CheckEdits to say.
func Overlay(base fs.FS, edits []Edit) fs.FS {
	tree, isOurs := base.(treeFS)
	if !isOurs {
		tree.root = folderIn(base, ".")
	}
	tree.root, _ = applyEdits(tree.root, edits)
	return tree
}

// CheckEdits reports, without writing anything, each edit that Push would refuse.
func (r *Repository) CheckEdits(edits []Edit) error {
	_, err := applyEdits(r.head.Load().root, edits)
	return err
}

// gitDir matches every name that some file system takes for ".git". HFS+
// ignores invisible characters, and NTFS has short names and streams.
var gitDir = regexp.MustCompile(`(?i)(^|/)(\p{Cf}*\.\p{Cf}*g\p{Cf}*i\p{Cf}*t|git~1)[\p{Cf}. ]*(/|:|$)`)

// applyEdits returns the tree after the edits, even where the error says that
// it must not be committed. What no edit names keeps its node.
func applyEdits(root *node, edits []Edit) (*node, error) {
	last := map[string]Edit{}
	for _, edit := range edits {
		last[path.Clean(edit.Path)] = edit
	}
	// Deletions come first, so that a file can give way to a folder and a folder to a file.
	var deletions, writes []string
	for _, name := range slices.Sorted(maps.Keys(last)) {
		if last[name].Delete {
			deletions = append(deletions, name)
		} else {
			writes = append(writes, name)
		}
	}
	slices.Reverse(writes) // Of "a" and "a/b", it is "a" that is refused.

	e := editor{copied: map[*node]folder{}, faults: map[string]error{}}
	for _, name := range slices.Concat(deletions, writes) {
		edit := last[name]
		switch {
		case name == "." || !validPath(name):
			e.refuse(edit, "it is not a file inside the repository")
			continue
		case gitDir.MatchString(name):
			e.refuse(edit, "git keeps the name .git for itself")
		case strings.ContainsRune(name, '\\') || strings.ContainsFunc(name, unicode.IsControl):
			e.refuse(edit, "it has a backslash or a control character")
		}
		if root = e.editBelow(root, ".", name, edit); root == nil {
			root = newFolder(nil)
		}
	}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(e.faults)) {
		faults = append(faults, e.faults[name])
	}
	return root, errors.Join(faults...)
}

type editor struct {
	// copied has the folders that these edits made, and so may change in place.
	copied map[*node]folder
	// faults has the first fault of each edit, by its path.
	faults map[string]error
}

var kindNames = map[filemode.FileMode]string{
	filemode.Dir:        "a folder",
	filemode.Regular:    "a file",
	filemode.Deprecated: "a file",
	filemode.Executable: "a file",
	filemode.Symlink:    "a symbolic link",
	filemode.Submodule:  "a submodule",
}

func (e editor) refuse(edit Edit, reason string) {
	if e.faults[edit.Path] == nil {
		e.faults[edit.Path] = report.Errorf(report.Refused, "cannot commit %q: %s", edit.Path, reason).
			WithHint("choose another path, or change the repository by hand so that this one is free")
	}
}

// editBelow returns what becomes of old, which is at dir, by an edit of the path
// rest below it. A nil node is one that is not there.
func (e editor) editBelow(old *node, dir, rest string, edit Edit) *node {
	var entries folder
	if old != nil && old.kind != filemode.Dir {
		e.refuse(edit, dir+" is "+kindNames[old.kind]+", not a folder")
	} else if old != nil {
		var err error
		if entries, err = old.entries(); err != nil {
			e.faults[edit.Path] = err
			return old
		}
	}
	var child *node
	name, rest, isNested := strings.Cut(rest, "/")
	if isNested {
		child = e.editBelow(entries[name], path.Join(dir, name), rest, edit)
	} else {
		child = e.editFile(entries[name], edit)
	}
	if child == entries[name] {
		return old
	}
	edited := old
	if e.copied[old] == nil {
		shared := entries
		entries = make(folder, len(shared)+1)
		maps.Copy(entries, shared)
		edited = newFolder(entries)
		e.copied[edited] = entries
	}
	if entries[name] = child; child == nil {
		delete(entries, name)
	}
	if len(entries) == 0 {
		return nil
	}
	return edited
}

func (e editor) editFile(old *node, edit Edit) *node {
	switch {
	case edit.Delete && old != nil && old.isFolder():
		e.refuse(edit, "it is "+kindNames[old.kind]+", and only files are deleted")
		return old
	case edit.Delete:
		return nil
	case old == nil:
	case old.kind == filemode.Executable:
		return newFile(old.kind, edit.Content)
	case old.isFolder() || old.kind == filemode.Symlink:
		e.refuse(edit, "it is "+kindNames[old.kind]+", not a file")
	}
	return newFile(filemode.Regular, edit.Content)
}
