package git

import (
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// gitDir matches every name that some file system takes for ".git". HFS+
// ignores invisible characters, and NTFS has short names and streams.
var gitDir = regexp.MustCompile(`(?i)(^|/)(\p{Cf}*\.\p{Cf}*g\p{Cf}*i\p{Cf}*t|git~1)[\p{Cf}. ]*(/|:|$)`)

// CheckEdits reports, without writing anything, each edit that Push would refuse.
func (r *Repository) CheckEdits(edits []Edit) error {
	_, _, err := buildTree(r.head.Load(), edits)
	return err
}

// buildTree returns the root of base after the edits, and the objects made for
// it. Whatever no edit names keeps its hash and its mode.
func buildTree(base *snapshot, edits []Edit) (plumbing.Hash, objects, error) {
	b := treeBuilder{base: base, made: objects{}}
	pending := byPath(edits)
	for _, name := range slices.Sorted(maps.Keys(pending)) {
		switch edit := pending[name]; {
		case name == "." || !validPath(name):
			b.refuse(edit, "it is not a file inside the repository")
		case gitDir.MatchString(name):
			b.refuse(edit, "git keeps the name .git for itself")
		case strings.ContainsRune(name, '\\') || strings.ContainsFunc(name, unicode.IsControl):
			b.refuse(edit, "it has a backslash or a control character")
		default:
			continue
		}
		delete(pending, name)
	}
	root, err := b.editFolder(".", base.tree, pending)
	if err != nil {
		return plumbing.ZeroHash, nil, err
	}
	if len(b.refusals) > 0 {
		return plumbing.ZeroHash, nil, errors.Join(b.refusals...)
	}
	if len(root) == 0 && base.tree.IsZero() {
		return plumbing.ZeroHash, b.made, nil
	}
	hash, err := b.storeFolder(root)
	return hash, b.made, err
}

type treeBuilder struct {
	base     *snapshot
	made     objects
	refusals []error
}

var kindNames = map[filemode.FileMode]string{
	filemode.Dir:        "a folder",
	filemode.Regular:    "a file",
	filemode.Deprecated: "a file",
	filemode.Executable: "a file",
	filemode.Symlink:    "a symbolic link",
	filemode.Submodule:  "a submodule",
}

func (b *treeBuilder) refuse(edit Edit, reason string) {
	b.refusals = append(b.refusals, report.Errorf(report.Refused, "cannot commit %q: %s", edit.Path, reason).
		WithHint("choose another path, or change the repository by hand so that this one is free"))
}

// editFolder returns the entries of the folder at dir after the edits, whose
// keys are relative to it. Deletions come first, so that a file can give way to
// a folder and a folder to a file.
func (b *treeBuilder) editFolder(dir string, hash plumbing.Hash, edits map[string]Edit) (folder, error) {
	entries, err := b.base.folder(hash)
	if err != nil {
		return nil, err
	}
	entries = maps.Clone(entries)
	var writes []string
	nested := map[string]map[string]Edit{}
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		edit := edits[name]
		first, rest, isNested := strings.Cut(name, "/")
		mode := entries[first].Mode
		switch {
		case isNested && nested[first] == nil:
			nested[first] = map[string]Edit{rest: edit}
		case isNested:
			nested[first][rest] = edit
		case !edit.Delete:
			writes = append(writes, name)
		case mode == filemode.Dir || mode == filemode.Submodule:
			b.refuse(edit, "it is "+kindNames[mode]+", and only files are deleted")
		default:
			delete(entries, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(nested)) {
		if err := b.descend(entries, path.Join(dir, name), nested[name]); err != nil {
			return nil, err
		}
	}
	for _, name := range writes {
		b.write(entries, name, edits[name])
	}
	return entries, nil
}

// descend applies edits to the folder at dir, which is or becomes one of entries.
func (b *treeBuilder) descend(entries folder, dir string, edits map[string]Edit) error {
	name := path.Base(dir)
	entry, exists := entries[name]
	if exists && entry.Mode != filemode.Dir {
		for _, each := range slices.Sorted(maps.Keys(edits)) {
			b.refuse(edits[each], dir+" is "+kindNames[entry.Mode]+", not a folder")
		}
		return nil
	}
	children, err := b.editFolder(dir, entry.Hash, edits)
	if err != nil || len(children) == 0 {
		delete(entries, name)
		return err
	}
	hash, err := b.storeFolder(children)
	entries[name] = object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: hash}
	return err
}

func (b *treeBuilder) write(entries folder, name string, edit Edit) {
	mode := filemode.Regular
	switch old := entries[name].Mode; old {
	case filemode.Dir, filemode.Symlink, filemode.Submodule:
		b.refuse(edit, "it is "+kindNames[old]+", not a file")
		return
	case filemode.Executable:
		mode = old
	}
	blob := &plumbing.MemoryObject{}
	blob.SetType(plumbing.BlobObject)
	_, _ = blob.Write(edit.Content) // appends to memory
	entries[name] = object.TreeEntry{Name: name, Mode: mode, Hash: b.store(blob)}
}

func (b *treeBuilder) storeFolder(entries folder) (plumbing.Hash, error) {
	tree := object.Tree{Entries: slices.Collect(maps.Values(entries))}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	encoded := &plumbing.MemoryObject{}
	if err := tree.Encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	return b.store(encoded), nil
}

func (b *treeBuilder) store(encoded plumbing.EncodedObject) plumbing.Hash {
	b.made[encoded.Hash()] = encoded
	return encoded.Hash()
}
