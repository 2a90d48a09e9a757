package tree

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/client/download"
)

// Base is what a kustomization.yaml lists by its address.
type Base struct {
	// Name stands for Files in messages, and holds no login.
	Name  string
	Files fs.FS
	// Path is the file or folder among them that is meant.
	Path string
}

// basesFolder is where a build sees the remote bases, as if they were in its source.
const basesFolder = ".remote"

// bases fetches each remote base once. A nil one fetches none.
type bases struct {
	repo    *repository
	fetch   func(address string) (Base, error)
	mounted sync.Map
}

func newBases(repo *repository, opts Options) *bases {
	if opts.FetchBase == nil {
		return nil
	}
	return &bases{repo: repo, fetch: opts.FetchBase}
}

type mountedBase struct {
	files *artifact
	path  string
}

func (b *bases) get(address string) (mountedBase, error) {
	once, _ := b.mounted.LoadOrStore(address, sync.OnceValues(func() (mountedBase, error) {
		base, err := b.fetch(address)
		if err != nil {
			return mountedBase{}, err
		}
		repo := b.repo.mount(cleanPath(base.Name), base.Files)
		dir := path.Join(basesFolder, repo.prefix)
		// kustomize has no ignore rules. It follows links and submodules, which the tree does not.
		files := newArtifact(repo)
		for name := range repo.files {
			files.addFile(path.Join(dir, name), repo.prefix+name)
		}
		for _, link := range repo.links {
			files.opaque = append(files.opaque, path.Join(dir, link))
		}
		for _, submodule := range repo.submodules {
			files.opaque = append(files.opaque, path.Join(dir, submodule.Path))
		}
		return mountedBase{files, path.Join(dir, cleanPath(base.Path))}, nil
	}))
	return once.(func() (mountedBase, error))()
}

// includeBase adds a remote base to the build's source, and gives the entry that leads there from a layer.
func (l *loader) includeBase(y *layer, address string) (string, *fault) {
	base, err := l.bases.get(address)
	if errors.Is(err, download.ErrGone) {
		return "", faultf(Gone, "%s is gone: %v", withoutLogin(address), err)
	} else if err != nil {
		return "", faultf(RemoteBase, "%s cannot be fetched, so it is left out: %v", withoutLogin(address), err)
	}
	l.leaveOut(y.blame(faultf(FetchedBase, "%s is fetched from the network", withoutLogin(address)), address, "path"))
	if !l.ownsSource {
		own := *l.source
		own.files, own.dirs, own.opaque = maps.Clone(own.files), maps.Clone(own.dirs), slices.Clone(own.opaque)
		for dir, entries := range own.dirs {
			own.dirs[dir] = slices.Clip(entries)
		}
		l.source, l.ownsSource = &own, true
	}
	l.source.graft(base.files, ".", ".", func(string, bool) bool { return true })
	if y.dir == "." {
		return base.path, nil
	}
	return strings.Repeat("../", strings.Count(y.dir, "/")+1) + base.path, nil
}
