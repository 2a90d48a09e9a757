package git

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path"
	"sort"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// node is a file, a link or a folder. Once it is handed out it never changes,
// so reading takes no lock, and trees share the nodes that they have in common.
type node struct {
	kind filemode.FileMode
	// hash is zero for a node that is in no commit yet.
	hash plumbing.Hash
	size int64
	// content is that of a file, or the target of a link.
	content func() ([]byte, error)
	entries func() (folder, error)
}

type folder map[string]*node

func newFolder(entries folder) *node {
	return &node{kind: filemode.Dir, entries: func() (folder, error) { return entries, nil }}
}

func newFile(kind filemode.FileMode, content []byte) *node {
	return &node{kind: kind, size: int64(len(content)), content: func() ([]byte, error) { return bytes.Clone(content), nil }}
}

func (n *node) isFolder() bool { return n.kind == filemode.Dir || n.kind == filemode.Submodule }

// snapshot is one commit's files. An empty repository's has the zero hash.
type snapshot struct {
	commit plumbing.Hash
	root   *node
}

func emptySnapshot() *snapshot { return &snapshot{root: newFolder(nil)} }

// objects are what a pack holds.
type objects map[plumbing.Hash]plumbing.EncodedObject

func (all objects) snapshot(hash plumbing.Hash) (*snapshot, error) {
	var commit object.Commit
	if all[hash] == nil {
		return nil, fmt.Errorf("the host did not send object %s", hash)
	}
	if err := commit.Decode(all[hash]); err != nil {
		return nil, fmt.Errorf("read commit %s: %w", hash, err)
	}
	root, err := all.node(filemode.Dir, commit.TreeHash)
	return &snapshot{commit: hash, root: root}, err
}

// node decodes a folder when that is first read.
func (all objects) node(kind filemode.FileMode, hash plumbing.Hash) (*node, error) {
	encoded := all[hash]
	switch {
	case kind == filemode.Submodule:
		return &node{kind: kind, hash: hash, entries: newFolder(nil).entries}, nil
	case encoded == nil:
		return nil, fmt.Errorf("the host did not send object %s", hash)
	case kind == filemode.Dir:
		return &node{kind: kind, hash: hash, entries: sync.OnceValues(func() (folder, error) { return all.folder(hash) })}, nil
	}
	return &node{kind: kind, hash: hash, size: encoded.Size(), content: func() ([]byte, error) {
		reader, err := encoded.Reader()
		if err != nil {
			return nil, err
		}
		content := make([]byte, encoded.Size())
		_, err = io.ReadFull(reader, content)
		return content, err
	}}, nil
}

func (all objects) folder(hash plumbing.Hash) (_ folder, err error) {
	var tree object.Tree
	if err := tree.Decode(all[hash]); err != nil {
		return nil, fmt.Errorf("read tree %s: %w", hash, err)
	}
	entries := folder{}
	for _, entry := range tree.Entries {
		// Git refuses to check these out, and a walk would never end on them.
		if entries[entry.Name] != nil || entry.Name == "." || !validPath(entry.Name) || strings.Contains(entry.Name, "/") {
			return nil, fmt.Errorf("tree %s is corrupt at the name %q", hash, entry.Name)
		}
		if entries[entry.Name], err = all.node(entry.Mode, entry.Hash); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// add encodes n and whatever in it is in no commit yet, and sets their hashes.
// Edits made those nodes in memory, so reading them cannot fail.
func (all objects) add(n *node) error {
	if !n.hash.IsZero() {
		return nil
	}
	encoded := &plumbing.MemoryObject{}
	if n.kind == filemode.Dir {
		var tree object.Tree
		entries, _ := n.entries()
		for name, entry := range entries {
			if err := all.add(entry); err != nil {
				return err
			}
			tree.Entries = append(tree.Entries, object.TreeEntry{Name: name, Mode: entry.kind, Hash: entry.hash})
		}
		sort.Sort(object.TreeEntrySorter(tree.Entries))
		if err := tree.Encode(encoded); err != nil {
			return err
		}
	} else {
		content, _ := n.content()
		encoded.SetType(plumbing.BlobObject)
		_, _ = encoded.Write(content)
	}
	n.hash = encoded.Hash()
	all[n.hash] = encoded
	return nil
}

// folderIn reads a folder of any file system as it is needed.
func folderIn(fsys fs.FS, dir string) *node {
	return &node{kind: filemode.Dir, entries: sync.OnceValues(func() (folder, error) {
		listed, err := fs.ReadDir(fsys, dir)
		entries := folder{}
		for _, entry := range listed {
			name := path.Join(dir, entry.Name())
			info, err := entry.Info()
			if err != nil {
				return nil, err
			}
			n := &node{size: info.Size(), content: func() ([]byte, error) { return fs.ReadFile(fsys, name) }}
			switch n.kind, _ = filemode.NewFromOSFileMode(info.Mode()); n.kind {
			case filemode.Dir:
				n = folderIn(fsys, name)
			case filemode.Symlink:
				n.content = func() ([]byte, error) {
					target, err := fs.ReadLink(fsys, name)
					return []byte(target), err
				}
			}
			entries[entry.Name()] = n
		}
		return entries, err
	})}
}
