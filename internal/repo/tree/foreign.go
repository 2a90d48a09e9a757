package tree

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// Fetcher gives the files of a GitRepository or an OCIRepository, or nil to
// leave it unread. data gives the values of a Secret that the source names.
type Fetcher func(source *Object, data func(Ref) map[string]string) (fs.FS, error)

// foreignMark stands between the label of another source and the path of one of its files.
const foreignMark = "//"

// IsForeign reports whether a file comes from another source or from a
// submodule, so that no commit to this repository changes it.
func IsForeign(file string) bool { return strings.Contains(file, foreignMark) }

// mount lists the files of another source, and lets r read them as "label//path".
func (r *repository) mount(label string, fsys fs.FS) *repository {
	other := listRepository(fsys)
	other.mounts = r.mounts
	for n, name := 2, label; ; n, name = n+1, fmt.Sprintf("%s(%d)", label, n) {
		if _, taken := r.mounts.LoadOrStore(name, fsys); !taken {
			other.prefix = name + foreignMark
			return other
		}
	}
}

type fetched struct {
	repo *repository
	err  error
}

// fetch gives nil for a source that is not read, with a fault if that was tried.
func (r *round) fetch(label string, source *Object) (*repository, *fault) {
	isFetchable := source.GetKind() == flux.GitRepository || source.GetKind() == flux.OCIRepository
	if r.options.Fetch == nil || !isFetchable || strings.Contains(source.text("spec", "url")+revisionOf(source), "${") {
		return nil, nil
	}
	data := func(ref Ref) map[string]string {
		if found, _ := r.tree.content(ref, r.find); !found.sealed {
			return found.values
		}
		return nil
	}
	// A later round may know the login.
	secret := func(field string) map[string]string {
		if name := source.text("spec", field, "name"); name != "" {
			return data(Ref{Kind: flux.Secret, Namespace: source.GetNamespace(), Name: name})
		}
		return nil
	}
	key := digestOf([]any{source.GetKind(), source.Object["spec"], secret("secretRef"), secret("certSecretRef")})
	result, asked := r.fetched[key]
	if !asked {
		var files fs.FS
		if files, result.err = r.options.Fetch(source, data); result.err == nil && files != nil {
			result.repo = r.repo.mount(label, files)
		}
		r.fetched[key] = result
	}
	if result.err != nil {
		return nil, fetchFault(source, result.err)
	}
	return result.repo, nil
}

func fetchFault(source *Object, err error) *fault {
	reason, _, _ := strings.Cut(err.Error(), "\n")
	if errors.Is(err, download.ErrGone) {
		return faultf(Gone, "%s is gone: %s", source.Ref(), reason).at(source.File, source.LineOf("spec", "ref"))
	}
	return faultf(NotRendered, "cannot read %s from here: %s", source.Ref(), reason).at(source.File, source.Line)
}

// part is a folder that a GitRepository fills from another one.
type part struct {
	// files is nil if they cannot be read, and fault may then say why.
	files    *artifact
	fault    *fault
	from, to string
}

// archiveOf selects the files of a source from its repository, its submodules and its includes.
func (r *round) archiveOf(repo *repository, source *Object, above []Ref) *artifact {
	spec := specOf[gitSpec](source)
	var parts []part
	if spec.RecurseSubmodules {
		parts = r.submodulesOf(repo, source, above)
	}
	above = append(slices.Clip(above), source.Ref())
	for _, include := range spec.Include {
		included := part{from: cleanPath(include.FromPath), to: cleanPath(cmp.Or(include.ToPath, include.Repository.Name))}
		ref := Ref{Kind: flux.GitRepository, Namespace: source.GetNamespace(), Name: include.Repository.Name}
		other := r.find(flux.SourceGroup, ref)
		if root := r.tree.Root.Source; ref == root.Ref() {
			other = root
		}
		if other != nil && !slices.Contains(above, ref) && len(above) < maxIncludes {
			included.files, included.fault = r.filesOf(other, above)
		}
		parts = append(parts, included)
	}

	key := fmt.Sprintf("%p %s", repo, keyOf(spec))
	for _, each := range parts {
		key += fmt.Sprintf(" %p %v", each.files, each.fault)
	}
	if r.archives[key] == nil {
		r.archives[key] = repo.archive(spec, parts)
	}
	return r.archives[key]
}

// IncludedByRoot lists the GitRepositories without which the root's source has
// no artifact, so that Flux cannot apply them itself.
func IncludedByRoot(t *Tree) []*Object {
	sources := []*Object{t.Root.Source}
	for i := 0; i < len(sources); i++ {
		for _, include := range specOf[gitSpec](sources[i]).Include {
			if other := t.Find(flux.SourceGroup, flux.GitRepository, sources[i].GetNamespace(), include.Repository.Name); other != nil {
				sources = sets.Add(sources, other)
			}
		}
	}
	return sources[1:]
}

// submodulesOf leaves out those that a working copy has checked out.
func (r *round) submodulesOf(repo *repository, source *Object, above []Ref) []part {
	var parts []part
	for _, submodule := range repo.submodules {
		if repo.hasFilesIn(submodule.Path) {
			continue
		}
		each := part{from: ".", to: submodule.Path}
		if submodule.Commit != "" && len(above) < maxIncludes {
			inner := submoduleSource(source, submodule)
			var files *repository
			if files, each.fault = r.fetch(path.Clean(repo.prefix+submodule.Path), inner); files != nil {
				each.files = r.archiveOf(files, inner, append(slices.Clip(above), source.Ref()))
			}
		}
		parts = append(parts, each)
	}
	return parts
}

// submoduleSource describes a submodule as a GitRepository. Only one at the
// same host gets its parent's login.
func submoduleSource(parent *Object, submodule git.Submodule) *Object {
	address := submodule.URL
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		address, _ = url.JoinPath(parent.text("spec", "url"), address) // The fetch reports an empty one.
	}
	sync := syncSpec{Name: submodule.Path, URL: address}
	inner, _ := git.ParseURL(address)
	if outer, err := git.ParseURL(parent.text("spec", "url")); err == nil && outer.Host() == inner.Host() {
		sync.PullSecret = parent.text("spec", "secretRef", "name")
	}
	source, _ := newSyncObjects(parent.GetNamespace(), sync)
	source.File, source.Line = parent.File, parent.Line
	spec, _ := source.Object["spec"].(map[string]any)
	// Only the parent's ignore rules count, and any rule turns the default ones off.
	spec["ref"], spec["recurseSubmodules"], spec["ignore"] = map[string]any{"commit": submodule.Commit}, true, ".git"
	return source
}

// graft copies the folder from of another artifact to the folder to, as far as keep allows.
func (a *artifact) graft(other *artifact, from, to string, keep func(name string, isDir bool) bool) {
	moved := func(name string) string {
		if from == "." {
			return path.Join(to, name)
		}
		return path.Join(to, strings.TrimPrefix(name, from))
	}
	for name := range other.dirs {
		if Within(from, name) && keep(moved(name), true) {
			a.addDir(moved(name))
		}
	}
	for name, file := range other.files {
		if Within(from, name) && keep(moved(name), false) {
			a.addFile(moved(name), file)
		}
	}
	for _, name := range other.opaque {
		if Within(from, name) {
			a.opaque = append(a.opaque, moved(name))
		} else if Within(name, from) {
			a.opaque = append(a.opaque, to)
		}
	}
}
