package git

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
)

// Edit writes or deletes one file. Of several for one path the last counts, and
// deleting a file that is not there does nothing.
type Edit struct {
	// Path is relative to the repository's root, with forward slashes.
	Path    string
	Content []byte
	Delete  bool
}

// byPath returns the edits that count.
func byPath(edits []Edit) map[string]Edit {
	last := make(map[string]Edit, len(edits))
	for _, edit := range edits {
		last[path.Clean(edit.Path)] = edit
	}
	return last
}

// Overlay returns base as it would be after the edits, with the interfaces of
// Repository.FS. As in git, a folder vanishes with its last file. Whether Push
// would take the edits is for Repository.CheckEdits to say.
func Overlay(base fs.FS, edits []Edit) fs.FS {
	o := &overlay{base: base, edits: map[string]Edit{}, added: map[string]map[string]bool{}, thinned: map[string]bool{}}
	for name, edit := range byPath(edits) {
		if name == "." || !validPath(name) {
			continue
		}
		if edit.Delete {
			if info, err := fs.Lstat(base, name); err != nil || info.IsDir() {
				continue
			}
		}
		o.edits[name] = edit
		for ; name != "."; name = path.Dir(name) {
			parent := path.Dir(name)
			switch {
			case edit.Delete:
				o.thinned[parent] = true
			case o.added[parent] == nil:
				o.added[parent] = map[string]bool{name: true}
			default:
				o.added[parent][name] = true
			}
		}
	}
	return linkFS{o}
}

type overlay struct {
	base    fs.FS
	edits   map[string]Edit
	added   map[string]map[string]bool // for each folder, its entries that are or hold a written file
	thinned map[string]bool            // the folders above a deleted file
}

// inBase describes name in base, unless it or a link on the way there is deleted.
func (o *overlay) inBase(name string) (fs.FileInfo, error) {
	for at := name; at != "."; at = path.Dir(at) {
		if o.edits[at].Delete {
			return nil, fs.ErrNotExist
		}
	}
	return fs.Lstat(o.base, name)
}

func (o *overlay) lstat(name string) (fs.FileInfo, error) {
	if name == "." || o.added[name] != nil {
		return fileInfo{name: path.Base(name), mode: folderMode}, nil
	}
	info, err := o.inBase(name)
	if edit, ok := o.edits[name]; ok && !edit.Delete {
		mode := fileMode
		if err == nil && info.Mode().IsRegular() {
			mode = info.Mode()
		}
		return fileInfo{name: path.Base(name), mode: mode, size: int64(len(edit.Content))}, nil
	}
	if err != nil {
		return nil, err
	}
	if o.thinned[name] && info.IsDir() {
		if left, err := o.list(name); err == nil && len(left) == 0 {
			return nil, fs.ErrNotExist
		}
	}
	return fileInfo{name: path.Base(name), mode: info.Mode(), size: info.Size()}, nil
}

func (o *overlay) list(folder string) ([]fs.FileInfo, error) {
	var names []string
	for name := range o.added[folder] {
		names = append(names, name)
	}
	if info, err := o.inBase(folder); err == nil && info.IsDir() {
		entries, err := fs.ReadDir(o.base, folder)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := path.Join(folder, entry.Name()); !o.added[folder][name] {
				names = append(names, name)
			}
		}
	}
	var infos []fs.FileInfo
	for _, name := range names {
		info, err := o.lstat(name)
		if err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, nil
}

func (o *overlay) read(name string) ([]byte, error) {
	if edit, ok := o.edits[name]; ok {
		return bytes.Clone(edit.Content), nil
	}
	return fs.ReadFile(o.base, name)
}

func (o *overlay) target(name string) (string, error) { return fs.ReadLink(o.base, name) }
