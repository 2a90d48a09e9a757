package git

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

type objects = map[plumbing.Hash]plumbing.EncodedObject

// folder is a git tree, by the names of its entries.
type folder = map[string]object.TreeEntry

// snapshot is one commit's files. It never changes, so reading takes no lock.
// The zero snapshot has no commit and no file.
type snapshot struct {
	commit, tree plumbing.Hash
	objects      objects
	folders      sync.Map // plumbing.Hash to folder, as they are first read
}

func newSnapshot(all objects, hash plumbing.Hash) (*snapshot, error) {
	s := &snapshot{commit: hash, objects: all}
	encoded, err := s.object(hash)
	if err != nil {
		return nil, err
	}
	var commit object.Commit
	if err := commit.Decode(encoded); err != nil {
		return nil, fmt.Errorf("read commit %s: %w", hash, err)
	}
	s.tree = commit.TreeHash
	return s, nil
}

func (s *snapshot) id() string {
	if s.commit.IsZero() {
		return ""
	}
	return s.commit.String()
}

func (s *snapshot) object(hash plumbing.Hash) (plumbing.EncodedObject, error) {
	encoded, ok := s.objects[hash]
	if !ok {
		return nil, fmt.Errorf("the host did not send object %s", hash)
	}
	return encoded, nil
}

// folder returns a map that is shared, and must not be changed.
func (s *snapshot) folder(hash plumbing.Hash) (folder, error) {
	if cached, ok := s.folders.Load(hash); ok {
		return cached.(folder), nil
	}
	entries := folder{}
	if hash.IsZero() {
		return entries, nil
	}
	encoded, err := s.object(hash)
	if err != nil {
		return nil, err
	}
	var tree object.Tree
	if err := tree.Decode(encoded); err != nil {
		return nil, fmt.Errorf("read tree %s: %w", hash, err)
	}
	for _, entry := range tree.Entries {
		// Git refuses to check these out, and a walk would never end on them.
		if _, twice := entries[entry.Name]; twice || entry.Name == "." || !validPath(entry.Name) || strings.Contains(entry.Name, "/") {
			return nil, fmt.Errorf("tree %s is corrupt at the name %q", hash, entry.Name)
		}
		entries[entry.Name] = entry
	}
	s.folders.Store(hash, entries)
	return entries, nil
}

func (s *snapshot) find(name string) (object.TreeEntry, error) {
	if name == "." {
		return object.TreeEntry{Name: ".", Mode: filemode.Dir, Hash: s.tree}, nil
	}
	siblings, err := s.children(path.Dir(name))
	entry, ok := siblings[path.Base(name)]
	if err == nil && !ok {
		err = fs.ErrNotExist
	}
	return entry, err
}

func (s *snapshot) children(name string) (folder, error) {
	entry, err := s.find(name)
	if err != nil || entry.Mode != filemode.Dir {
		return nil, err
	}
	return s.folder(entry.Hash)
}

func (s *snapshot) lstat(name string) (fs.FileInfo, error) {
	entry, err := s.find(name)
	if err != nil {
		return nil, err
	}
	return s.describe(entry)
}

func (s *snapshot) describe(entry object.TreeEntry) (fs.FileInfo, error) {
	mode := fileMode
	switch entry.Mode {
	case filemode.Dir, filemode.Submodule:
		return fileInfo{name: entry.Name, mode: folderMode}, nil
	case filemode.Symlink:
		mode = fs.ModeSymlink | 0o777
	case filemode.Executable:
		mode = 0o755
	}
	blob, err := s.object(entry.Hash)
	if err != nil {
		return nil, err
	}
	return fileInfo{name: entry.Name, mode: mode, size: blob.Size()}, nil
}

func (s *snapshot) list(name string) ([]fs.FileInfo, error) {
	entries, err := s.children(name)
	if err != nil {
		return nil, err
	}
	infos := make([]fs.FileInfo, 0, len(entries))
	for _, entry := range entries {
		info, err := s.describe(entry)
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

func (s *snapshot) read(name string) ([]byte, error) {
	entry, err := s.find(name)
	if err != nil {
		return nil, err
	}
	blob, err := s.object(entry.Hash)
	if err != nil {
		return nil, err
	}
	reader, err := blob.Reader()
	if err != nil {
		return nil, err
	}
	defer closeQuietly(reader)
	content := make([]byte, blob.Size())
	_, err = io.ReadFull(reader, content)
	return content, err
}

func (s *snapshot) target(name string) (string, error) {
	target, err := s.read(name)
	return string(target), err
}
