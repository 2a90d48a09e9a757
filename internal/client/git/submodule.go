package git

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// Submodule is an entry of .gitmodules.
type Submodule struct {
	Path, URL string
	// Commit is empty unless the files are those of a clone that has the submodule.
	Commit string
}

// Submodules lists, by path, those of a repository. A .gitmodules that cannot be read has none.
func Submodules(fsys fs.FS) (all []Submodule) {
	modules := config.NewModules()
	if data, err := fs.ReadFile(fsys, ".gitmodules"); err != nil || modules.Unmarshal(data) != nil {
		return nil
	}
	for _, module := range modules.Submodules {
		dir := path.Clean(module.Path)
		// An entry that has outlived its submodule may name a folder of the repository's own.
		if commit, isClone := pinnedCommit(fsys, dir); fs.ValidPath(dir) && dir != "." && (commit != "" || !isClone) {
			all = append(all, Submodule{Path: dir, URL: module.URL, Commit: commit})
		}
	}
	slices.SortFunc(all, func(a, b Submodule) int { return strings.Compare(a.Path, b.Path) })
	return all
}

func pinnedCommit(fsys fs.FS, dir string) (commit string, isClone bool) {
	files, isClone := fsys.(treeFS)
	if !isClone {
		return "", false
	}
	if entry, err := files.find(dir, false); err == nil && entry.kind == filemode.Submodule {
		return entry.hash.String(), true
	}
	return "", true
}
