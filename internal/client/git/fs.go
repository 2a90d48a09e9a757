package git

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	fileMode   fs.FileMode = 0o644
	folderMode             = fs.ModeDir | 0o755
	maxLinks               = 40 // as on Linux
)

var (
	errIsFolder  = errors.New("is a directory")
	errNotFolder = errors.New("not a directory")
	errLinkLoop  = errors.New("too many levels of symbolic links")
)

// files is a tree that is only asked for paths with no link along the way, and
// only for what suits the kind that lstat reported.
type files interface {
	lstat(name string) (fs.FileInfo, error)
	list(folder string) ([]fs.FileInfo, error)
	read(file string) ([]byte, error)
	target(link string) (string, error)
}

// linkFS makes files a complete fs.FS, which follows symbolic links.
type linkFS struct{ files files }

var _ interface {
	fs.ReadDirFS
	fs.ReadFileFS
	fs.StatFS
	fs.ReadLinkFS
} = linkFS{}

// validPath is fs.ValidPath for git, whose names need not be UTF-8.
func validPath(name string) bool { return fs.ValidPath(strings.ToValidUTF8(name, "?")) }

// resolve returns the path without links that name stands for, and what is there.
func (l linkFS) resolve(name string, followLast bool) (string, fs.FileInfo, error) {
	if !validPath(name) {
		return "", nil, fs.ErrInvalid
	}
	var info fs.FileInfo
	at, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		if rest = rest[1:]; next == ".." {
			return "", nil, fs.ErrNotExist
		}
		var err error
		if info, err = l.files.lstat(next); err != nil {
			return "", nil, err
		}
		if info.Mode().Type() != fs.ModeSymlink || len(rest) == 0 && !followLast {
			if at = next; len(rest) > 0 && !info.IsDir() {
				return "", nil, fs.ErrNotExist
			}
			continue
		}
		target, err := l.files.target(next)
		switch links++; {
		case err != nil:
			return "", nil, err
		case links > maxLinks:
			return "", nil, errLinkLoop
		case target == "" || path.IsAbs(target):
			return "", nil, fs.ErrNotExist
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, fileInfo{name: path.Base(name), mode: info.Mode(), size: info.Size()}, nil
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (l linkFS) Stat(name string) (fs.FileInfo, error) {
	_, info, err := l.resolve(name, true)
	return info, pathError("stat", name, err)
}

func (l linkFS) Lstat(name string) (fs.FileInfo, error) {
	_, info, err := l.resolve(name, false)
	return info, pathError("lstat", name, err)
}

func (l linkFS) ReadLink(name string) (string, error) {
	at, info, err := l.resolve(name, false)
	if err == nil && info.Mode().Type() != fs.ModeSymlink {
		err = fs.ErrInvalid
	}
	if err != nil {
		return "", pathError("readlink", name, err)
	}
	target, err := l.files.target(at)
	return target, pathError("readlink", name, err)
}

func (l linkFS) ReadFile(name string) ([]byte, error) {
	at, info, err := l.resolve(name, true)
	if err == nil && info.IsDir() {
		err = errIsFolder
	}
	if err != nil {
		return nil, pathError("open", name, err)
	}
	content, err := l.files.read(at)
	return content, pathError("read", name, err)
}

func (l linkFS) ReadDir(name string) ([]fs.DirEntry, error) {
	at, info, err := l.resolve(name, true)
	if err == nil && !info.IsDir() {
		err = errNotFolder
	}
	if err != nil {
		return nil, pathError("open", name, err)
	}
	infos, err := l.files.list(at)
	entries := make([]fs.DirEntry, len(infos))
	for i, info := range infos {
		entries[i] = fs.FileInfoToDirEntry(info)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, pathError("readdir", name, err)
}

func (l linkFS) Open(name string) (fs.File, error) {
	info, err := l.Stat(name)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	if info.IsDir() {
		entries, err := l.ReadDir(name)
		if err != nil {
			return nil, err
		}
		return &openFolder{opened: opened{info}, unread: entries}, nil
	}
	content, err := l.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return &openFile{opened: opened{info}, Reader: bytes.NewReader(content)}, nil
}

type opened struct{ info fs.FileInfo }

func (o opened) Stat() (fs.FileInfo, error) { return o.info, nil }
func (opened) Close() error                 { return nil }

type openFile struct {
	opened
	*bytes.Reader
}

type openFolder struct {
	opened
	unread []fs.DirEntry
}

func (f *openFolder) Read([]byte) (int, error) {
	return 0, pathError("read", f.info.Name(), errIsFolder)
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

type fileInfo struct {
	name string
	mode fs.FileMode
	size int64
}

func (i fileInfo) Name() string      { return i.name }
func (i fileInfo) Size() int64       { return i.size }
func (i fileInfo) Mode() fs.FileMode { return i.mode }
func (i fileInfo) IsDir() bool       { return i.mode.IsDir() }
func (fileInfo) ModTime() time.Time  { return time.Time{} }
func (fileInfo) Sys() any            { return nil }
