package tree

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
)

// repository is a listing of the files. Every path is looked up in it and not
// in the file system, so case always counts and no link is ever followed.
type repository struct {
	fsys  fs.FS
	files map[string]bool
	dirs  []string
	links []string
	// unreadable are the folders that could not be listed.
	unreadable []string
	tooLarge   bool
	submodules []git.Submodule

	// mounts has the fs.FS of each other source, by its label. For one of those,
	// prefix starts the names by which its files are read.
	mounts *sync.Map
	prefix string
}

func listRepository(fsys fs.FS) *repository {
	r := &repository{fsys: fsys, files: map[string]bool{}, mounts: &sync.Map{}}
	// The callback returns no error but the two that steer the walk.
	_ = fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case len(r.files)+len(r.dirs)+len(r.links) > maxEntries:
			r.tooLarge = true
			return fs.SkipAll
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			r.unreadable = append(r.unreadable, name)
		case entry.Type()&fs.ModeSymlink != 0:
			r.links = append(r.links, name)
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir():
			r.dirs = append(r.dirs, name)
		case entry.Type().IsRegular():
			r.files[name] = true
		}
		return nil
	})
	if r.files[".gitmodules"] {
		r.submodules = git.Submodules(fsys)
	}
	return r
}

func (r *repository) open(name string) (fs.File, error) {
	label, inside, _ := strings.Cut(name, foreignMark)
	if other, mounted := r.mounts.Load(label); mounted && IsForeign(name) {
		return other.(fs.FS).Open(inside)
	}
	return r.fsys.Open(name)
}

func (r *repository) read(name string) ([]byte, *fault) {
	var data []byte
	file, err := r.open(name)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return nil, faultf(NotRendered, "cannot read %s: %v", name, err).at(name, 0)
	}
	if len(data) > maxFileSize {
		return nil, faultf(TooLarge, "%s is larger than %d MiB", name, maxFileSize>>20).at(name, 0)
	}
	return data, nil
}

// matcher combines the .sourceignore files with a source's spec.ignore. As in
// source-controller, a single rule in either turns off the default exclusions.
func (r *repository) matcher(ignore string) gitignore.Matcher {
	var names []string
	for name := range r.files {
		if path.Base(name) == sourceignore.IgnoreFile {
			names = append(names, name)
		}
	}
	// Later rules win, and a folder's file has a shorter name than those below.
	slices.SortFunc(names, func(a, b string) int { return len(a) - len(b) })

	var patterns []gitignore.Pattern
	for _, name := range names {
		if data, f := r.read(name); f == nil {
			elements := strings.Split(name, "/")
			patterns = append(patterns, sourceignore.ReadPatterns(bytes.NewReader(data), elements[:len(elements)-1])...)
		}
	}
	patterns = append(patterns, sourceignore.ReadPatterns(strings.NewReader(ignore), nil)...)
	if len(patterns) == 0 {
		return sourceignore.NewDefaultMatcher(nil, nil)
	}
	return sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...))
}

// submoduleAbove gives the submodule that name lies in, or "".
func (r *repository) submoduleAbove(name string) string {
	for _, submodule := range r.submodules {
		if name != submodule.Path && Within(submodule.Path, name) {
			return submodule.Path
		}
	}
	return ""
}

func (r *repository) hasFilesIn(dir string) bool {
	entries, _ := fs.ReadDir(r.fsys, dir) // One that is missing has none.
	return len(entries) > 0
}

// cleanPath resolves a path against the root of a source, which, as in Flux,
// it cannot leave.
func cleanPath(name string) string {
	if name = path.Clean("/" + name); name == "/" {
		return "."
	}
	return name[1:]
}
