package remote

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/repo/workcopy"
)

// Local is what the clone around a folder says of a repository. The zero value is no clone.
type Local struct {
	// Root is the clone's folder, and Here is the way from there to the folder that was asked about.
	Root, Here string
	// Remotes are the addresses that Flux could use too, with origin's first.
	Remotes []git.URL
	// Blank says that it holds no more than a git host puts into a new repository.
	Blank bool
	// Clusters are its cluster folders, each with the address and the branch
	// that its files tell Flux to read, as far as they do.
	Clusters []flux.Following
}

var starterFile = regexp.MustCompile(`(?i)^(readme|licen[cs]e|copying|\.git)`)

// Around reads the clone that holds dir. A repository without a remote is no clone.
func Around(dir string) Local {
	local, files := openClone(dir)
	if files == nil {
		return local
	}
	defer func() { _ = files.Close() }() // It was only read.
	entries, _ := files.ReadDir(".")     // It has just been opened.
	local.Blank = !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !starterFile.MatchString(entry.Name()) })

	files.HideUntracked()
	for _, path := range tree.Clusters(files) {
		cluster := flux.Following{Path: path}
		if t := tree.Render(files, tree.Options{Path: path, OmitSchemas: true}); t.Root.Source.File != "" && t.FollowsGit() {
			cluster.URL, cluster.Branch = t.Follows().URL, t.Follows().Branch
		}
		local.Clusters = append(local.Clusters, cluster)
	}
	return local
}

// remotesAround is Around for the Remotes alone, and reads no file of the clone.
func remotesAround(dir string) []git.URL {
	local, files := openClone(dir)
	if files != nil {
		_ = files.Close()
	}
	return local.Remotes
}

// openClone gives no files if dir is in no clone.
func openClone(dir string) (Local, *workcopy.Copy) {
	root, here, found := workcopy.Root(dir)
	if !found {
		return Local{}, nil
	}
	files, err := workcopy.Open(root)
	if err != nil {
		return Local{}, nil
	}
	if len(files.Remotes) == 0 {
		_ = files.Close()
		return Local{}, nil
	}
	local := Local{Root: root, Here: here}
	for _, address := range files.Remotes {
		if url, err := git.ParseURL(address); err == nil {
			local.Remotes = append(local.Remotes, url.WithoutAlias())
		}
	}
	return local, files
}

// InCloneOf reports whether dir is in a clone of url. It spares a project of another name the search of its files.
func InCloneOf(dir string, url git.URL) bool {
	remotes := remotesAround(dir)
	if slices.ContainsFunc(remotes, url.Same) {
		return true
	}
	return (len(remotes) == 0 || strings.EqualFold(remotes[0].Path(), url.Path())) && Around(dir).isCloneOf(url)
}

// isCloneOf also counts a clone that came by another way, such as a mirror,
// if its files tell Flux to read url.
func (l Local) isCloneOf(url git.URL) bool {
	return slices.ContainsFunc(l.Remotes, url.Same) || slices.ContainsFunc(l.Clusters, func(c flux.Following) bool { return url.Is(c.URL) })
}

// cluster gives the one at path or, without a path, the one whose folder holds Here.
func (l Local) cluster(path string) (flux.Following, bool) {
	return sets.Find(l.Clusters, func(c flux.Following) bool {
		return c.Path == path || path == "" && c.Path != "." && tree.Within(c.Path, l.Here)
	})
}
