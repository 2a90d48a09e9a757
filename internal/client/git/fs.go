package git

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"
)

const maxLinks = 40 // as on Linux

var (
	errIsFolder  = errors.New("is a directory")
	errNotFolder = errors.New("not a directory")
	errLinkLoop  = errors.New("too many levels of symbolic links")
)

// treeFS is a tree of nodes as an fs.FS, which follows symbolic links.
type treeFS struct{ root *node }

// validPath is fs.ValidPath for git, whose names need not be UTF-8.
func validPath(name string) bool { return fs.ValidPath(strings.ToValidUTF8(name, "?")) }

func (t treeFS) find(name string, followLast bool) (*node, error) {
	if !validPath(name) {
		return nil, fs.ErrInvalid
	}
	trail, rest := []*node{t.root}, strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		at, element := trail[len(trail)-1], rest[0]
		if rest = rest[1:]; !at.isFolder() {
			return nil, fs.ErrNotExist
		}
		entries, err := at.entries()
		switch next := entries[element]; {
		case err != nil:
			return nil, err
		case element == "" || element == ".":
		case element == ".." && len(trail) > 1:
			trail = trail[:len(trail)-1]
		case next == nil:
			return nil, fs.ErrNotExist
		case next.kind != filemode.Symlink || len(rest) == 0 && !followLast:
			trail = append(trail, next)
		case links == maxLinks:
			return nil, errLinkLoop
		default:
			target, err := next.content()
			if len(target) == 0 || target[0] == '/' {
				return nil, cmp.Or(err, fs.ErrNotExist)
			}
			links, rest = links+1, append(strings.Split(string(target), "/"), rest...)
		}
	}
	return trail[len(trail)-1], nil
}

// withNode passes the node at name to use, and names the path in any error.
func withNode[T any](t treeFS, op, name string, followLast bool, use func(fileInfo) (T, error)) (result T, err error) {
	found, err := t.find(name, followLast)
	if err == nil {
		result, err = use(fileInfo{found, path.Base(name)})
	}
	if err != nil {
		return result, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return result, nil
}

func (t treeFS) Stat(name string) (fs.FileInfo, error) {
	return withNode(t, "stat", name, true, fileInfo.Stat)
}

func (t treeFS) Lstat(name string) (fs.FileInfo, error) {
	return withNode(t, "lstat", name, false, fileInfo.Stat)
}

func (t treeFS) ReadLink(name string) (string, error) {
	return withNode(t, "readlink", name, false, func(link fileInfo) (string, error) {
		if link.kind != filemode.Symlink {
			return "", fs.ErrInvalid
		}
		target, err := link.content()
		return string(target), err
	})
}

func (t treeFS) ReadFile(name string) ([]byte, error) {
	return withNode(t, "open", name, true, func(file fileInfo) ([]byte, error) {
		if file.isFolder() {
			return nil, errIsFolder
		}
		return file.content()
	})
}

func (t treeFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return withNode(t, "open", name, true, fileInfo.list)
}

func (t treeFS) Open(name string) (fs.File, error) {
	return withNode(t, "open", name, true, func(info fileInfo) (fs.File, error) {
		if info.isFolder() {
			entries, err := info.list()
			return &openFolder{info, entries}, err
		}
		content, err := info.content()
		return &openFile{info, bytes.NewReader(content)}, err
	})
}

// fileInfo is a node under its name.
type fileInfo struct {
	*node
	name string
}

func (i fileInfo) Name() string               { return i.name }
func (i fileInfo) Size() int64                { return i.size }
func (i fileInfo) IsDir() bool                { return i.isFolder() }
func (i fileInfo) Stat() (fs.FileInfo, error) { return i, nil }
func (fileInfo) ModTime() time.Time           { return time.Time{} }
func (fileInfo) Sys() any                     { return nil }
func (fileInfo) Close() error                 { return nil }

func (i fileInfo) Mode() fs.FileMode {
	if i.isFolder() {
		return fs.ModeDir | 0o755
	}
	mode, _ := i.kind.ToOSFileMode() // An unknown kind is a file with no rights.
	return mode
}

func (i fileInfo) list() ([]fs.DirEntry, error) {
	if !i.isFolder() {
		return nil, errNotFolder
	}
	entries, err := i.entries()
	listed := make([]fs.DirEntry, 0, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		listed = append(listed, fs.FileInfoToDirEntry(fileInfo{entries[name], name}))
	}
	return listed, err
}

type openFile struct {
	fileInfo
	*bytes.Reader
}

type openFolder struct {
	fileInfo
	unread []fs.DirEntry
}

func (f *openFolder) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: f.name, Err: errIsFolder}
}

func (f *openFolder) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(f.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.unread) {
		n = len(f.unread)
	}
	batch := f.unread[:n:n]
	f.unread = f.unread[n:]
	return batch, nil
}
