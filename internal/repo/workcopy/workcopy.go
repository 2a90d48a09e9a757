// Package workcopy reads a folder on disk as git would hand it to Flux after
// `git add --all`: without the files that git ignores, and without empty
// folders. Nothing outside the folder can be read through it. Start with Open.
package workcopy

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
)

// Copy is an fs.ReadDirFS, and safe for concurrent use. Only its listings are
// filtered.
type Copy struct {
	fs.FS
	// RemoteURL is the address of origin, or of the only remote. It may hold a token.
	RemoteURL string
	// Remotes are the addresses of all remotes, with RemoteURL first.
	Remotes []string

	root *os.Root
	// tracked holds the files in git's index, and the folders above them. It is
	// nil for a folder that is not a repository's root.
	tracked     map[string]bool
	onlyTracked bool

	mu       sync.Mutex
	patterns map[string][]gitignore.Pattern
}

// Root returns the root of the repository that holds dir, if there is one, and
// dir's path from there.
func Root(dir string) (root, below string, found bool) {
	root, err := filepath.Abs(dir)
	for below = "."; err == nil; root, below = filepath.Dir(root), path.Join(filepath.Base(root), below) {
		if _, err := os.Lstat(filepath.Join(root, git.GitDirName)); err == nil {
			return root, below, true
		}
		if root == filepath.Dir(root) {
			break
		}
	}
	return "", "", false
}

// Open opens dir, which need not be a git repository.
func Open(dir string) (*Copy, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	c := &Copy{FS: root.FS(), root: root, patterns: map[string][]gitignore.Pattern{}}
	if repository, err := git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{EnableDotGitCommonDir: true}); err == nil {
		c.tracked = readIndex(repository)
		c.readRemotes(repository)
	}
	return c, nil
}

// Close releases the folder.
func (c *Copy) Close() error { return c.root.Close() }

func (c *Copy) readRemotes(repository *git.Repository) {
	remotes, _ := repository.Remotes() // A configuration that cannot be read names none.
	for _, remote := range remotes {
		config := remote.Config()
		if len(config.URLs) > 0 && (len(remotes) == 1 || config.Name == git.DefaultRemoteName) {
			c.RemoteURL = config.URLs[0]
		}
		c.Remotes = append(c.Remotes, config.URLs...)
	}
	if slices.Sort(c.Remotes); c.RemoteURL != "" {
		c.Remotes = sets.Union([]string{c.RemoteURL}, c.Remotes)
	}
}

// HideUntracked leaves out of later listings all that has not been added to git.
// That keeps the search of a home folder short, where that is a clone.
func (c *Copy) HideUntracked() { c.onlyTracked = true }

// readIndex returns nil if it cannot tell what is tracked. Nothing is hidden
// then, since an ignored file may have been added by force.
func readIndex(repository *git.Repository) map[string]bool {
	index, err := repository.Storer.Index()
	if err != nil {
		return nil
	}
	tracked := map[string]bool{".": true}
	for _, entry := range index.Entries {
		for name := entry.Name; !tracked[name] && name != "/"; name = path.Dir(name) {
			tracked[name] = true
		}
	}
	return tracked
}

// Untracked reports whether the file has yet to be added to git.
func (c *Copy) Untracked(name string) bool { return c.tracked != nil && !c.tracked[name] }

// ReadDir lists what git would keep of a folder.
func (c *Copy) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(c.FS, dir)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !c.kept(dir, entry) }), err
}

func (c *Copy) kept(dir string, entry fs.DirEntry) bool {
	name := path.Join(dir, entry.Name())
	if entry.Name() == git.GitDirName || c.Untracked(name) && (c.onlyTracked || c.ignored(name, entry.IsDir())) {
		return false
	}
	if !entry.IsDir() {
		return true
	}
	// One that cannot be listed stays, so that the reader meets the error.
	below, err := fs.ReadDir(c.FS, name)
	return err != nil || slices.ContainsFunc(below, func(entry fs.DirEntry) bool { return c.kept(name, entry) })
}

func (c *Copy) ignored(name string, isDir bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return gitignore.NewMatcher(c.patternsIn(path.Dir(name))).Match(strings.Split(name, "/"), isDir)
}

// patternsIn returns the patterns that hold in a folder, the strongest last.
func (c *Copy) patternsIn(dir string) []gitignore.Pattern {
	patterns, ok := c.patterns[dir]
	if ok {
		return patterns
	}
	if dir == "." {
		patterns = slices.Concat(c.read(".git/info/exclude", nil), c.read(".gitignore", nil))
	} else {
		patterns = slices.Concat(c.patternsIn(path.Dir(dir)), c.read(dir+"/.gitignore", strings.Split(dir, "/")))
	}
	c.patterns[dir] = patterns
	return patterns
}

// read passes over a file that cannot be read, as git does.
func (c *Copy) read(file string, domain []string) []gitignore.Pattern {
	const limit = 1 << 20
	if info, err := c.root.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return nil
	}
	data, _ := c.root.ReadFile(file)
	var patterns []gitignore.Pattern
	for line := range strings.Lines(string(textfile.TrimMark(data))) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
			patterns = append(patterns, gitignore.ParsePattern(line, domain))
		}
	}
	return patterns
}
