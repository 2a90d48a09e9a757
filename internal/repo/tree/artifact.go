package tree

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// artifact is the files that a source hands to kustomize-controller.
type artifact struct {
	repo *repository
	// files gives the name in the repository of each file.
	files map[string]string
	// dirs gives the paths of each folder's entries.
	dirs map[string][]string
	// opaque are paths whose content comes from elsewhere.
	opaque []string
	// unread says, for some of those, why they could not be fetched.
	unread []part
	// generated is set when paths are not those of the repository.
	generated bool
}

// gitSpec is the part of a source's spec that selects among its files.
type gitSpec struct {
	Ignore            string
	SparseCheckout    []string
	RecurseSubmodules bool
	Include           []struct {
		Repository       struct{ Name string }
		FromPath, ToPath string
	}
}

func newArtifact(repo *repository) *artifact {
	return &artifact{repo: repo, files: map[string]string{}, dirs: map[string][]string{".": nil}}
}

// archive selects the files as source-controller does.
func (r *repository) archive(spec gitSpec, parts []part) *artifact {
	matcher := r.matcher(spec.Ignore)
	notIgnored := func(name string, isDir bool) bool { return !matcher.Match(strings.Split(name, "/"), isDir) }
	keep := func(name string, isDir bool) bool {
		checkedOut := len(spec.SparseCheckout) == 0 ||
			slices.ContainsFunc(spec.SparseCheckout, func(dir string) bool { return Within(cleanPath(dir), name) })
		return checkedOut && notIgnored(name, isDir) && (spec.RecurseSubmodules || r.submoduleAbove(name) == "")
	}

	a := newArtifact(r)
	for _, dir := range r.dirs {
		if keep(dir, true) && !slices.ContainsFunc(parts, func(p part) bool { return p.to == dir }) {
			a.addDir(dir)
		}
	}
	for name := range r.files {
		if keep(name, false) {
			a.addFile(name, r.prefix+name)
		}
	}
	a.opaque = slices.Clone(r.unreadable)
	for _, each := range parts {
		if each.files != nil {
			a.graft(each.files, each.from, each.to, notIgnored)
		} else {
			a.opaque, a.unread = append(a.opaque, each.to), append(a.unread, each)
		}
	}
	return a
}

// ForeignFolders lists the folders that a GitRepository of this repository fills
// from other ones: its includes, and the submodules if it follows them.
func (t *Tree) ForeignFolders(source *unstructured.Unstructured) []string {
	spec := convert[gitSpec](source.Object["spec"])
	var dirs []string
	for _, include := range spec.Include {
		dirs = append(dirs, cleanPath(cmp.Or(include.ToPath, include.Repository.Name)))
	}
	for _, submodule := range t.repo.submodules {
		if spec.RecurseSubmodules {
			dirs = append(dirs, submodule.Path)
		}
	}
	return dirs
}

func (a *artifact) isFile(name string) bool { return a.files[name] != "" }

func (a *artifact) isDir(name string) bool {
	_, found := a.dirs[name]
	return found
}

func (a *artifact) exists(name string) bool { return a.isFile(name) || a.isDir(name) }

func (a *artifact) isOpaque(name string) bool {
	return slices.ContainsFunc(a.opaque, func(dir string) bool { return Within(dir, name) })
}

// list gives a folder's entries in the order in which Flux scans them.
func (a *artifact) list(dir string) []string {
	return slices.Sorted(slices.Values(a.dirs[dir]))
}

func (a *artifact) addDir(name string) {
	if !a.exists(name) {
		a.link(name)
		a.dirs[name] = nil
	}
}

func (a *artifact) addFile(name, inRepository string) {
	if !a.exists(name) {
		a.link(name)
	}
	if !a.isDir(name) {
		a.files[name] = inRepository
	}
}

func (a *artifact) link(name string) {
	parent := path.Dir(name)
	a.addDir(parent)
	a.dirs[parent] = append(a.dirs[parent], name)
}

// missing says why the artifact lacks a path.
func (a *artifact) missing(name string) *fault {
	near := a.near(name)
	unread := slices.IndexFunc(a.unread, func(p part) bool { return p.fault != nil && Within(p.to, name) })
	switch {
	case unread >= 0:
		return faultf(a.unread[unread].fault.Kind, "%s is left out: %s", name, a.unread[unread].fault.Message)
	case a.isOpaque(name):
		return faultf(NotRendered, "%s does not come from this repository as it is, so it is left out", name)
	case strings.Contains(name, "${"):
		return faultf(NotRendered, "%s depends on a variable whose value is not known", name)
	case strings.Contains(name, "ENC["):
		return faultf(NotRendered, "its path is encrypted")
	case near != "":
		f := faultf(MissingPath, "%s does not exist, but %s does, and case counts", name, near)
		f.Near = near
		return f
	case a.generated:
		return faultf(MissingPath, "%s is not among the files that are copied into the artifact", name)
	case slices.ContainsFunc(a.repo.links, func(link string) bool { return Within(link, name) }):
		return faultf(MissingPath, "%s is reached through a symbolic link, which Flux leaves out of the source", name)
	case a.repo.submoduleAbove(name) != "" && len(a.dirs[a.repo.submoduleAbove(name)]) == 0:
		return faultf(MissingPath, "%s lies in a submodule, which Flux reads only with recurseSubmodules: true in the GitRepository", name)
	case a.repo.files[name] || slices.Contains(a.repo.dirs, name):
		return faultf(MissingPath, "%s is left out of the source by its ignore rules or its sparse checkout", name)
	}
	return faultf(MissingPath, "%s does not exist", name)
}

// near finds the path that differs from name only in case.
func (a *artifact) near(name string) string {
	found := "."
	for element := range strings.SplitSeq(name, "/") {
		want := path.Join(found, element)
		if a.exists(want) {
			found = want
			continue
		}
		entries := a.list(found)
		i := slices.IndexFunc(entries, func(entry string) bool { return strings.EqualFold(entry, want) })
		if i < 0 {
			return ""
		}
		found = entries[i]
	}
	return found
}
