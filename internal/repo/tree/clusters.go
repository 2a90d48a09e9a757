package tree

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// Clusters returns, sorted, the cluster paths that a repository defines: the
// folders that lead to the FluxInstance, the files of `flux bootstrap` or the
// root that follows them. Failing those, it returns the folders of the Flux
// Kustomizations that no other one leads to. A folder that lists nodes is one too.
func Clusters(fsys fs.FS) []string {
	s := newRenderer(listRepository(fsys), Options{OmitSchemas: true}).survey()
	claimed := sets.Where(s.repo.dirs, func(dir string) bool { return len(s.claimsOf(dir)) > 0 })
	clusters := sets.Where(claimed, s.appliesItsClaim)
	if clusters = append(clusters, s.ownRoots(clusters)...); len(clusters) == 0 {
		clusters = s.entryPoints()
		// A FluxInstance that nothing applies is no cluster, but tells where one begins.
		for i, entry := range clusters {
			if j := slices.IndexFunc(claimed, func(dir string) bool { return dir != "." && Within(dir, entry) }); j >= 0 {
				clusters[i] = claimed[j]
			}
		}
	}
	if len(clusters) == 0 {
		clusters = claimed
	}
	if len(clusters) == 0 {
		// A sync path that is missing is still worth a complaint.
		for _, c := range s.claims {
			if !variable.MatchString(c.Path) {
				clusters = append(clusters, c.Path)
			}
		}
	}
	for _, dir := range s.repo.dirs {
		// Its nodes may be all that git has of a cluster yet.
		if s.repo.files[path.Join(NodesDir(dir), NodesFile)] {
			clusters = append(clusters, dir)
		}
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// appliesItsClaim reports whether the tree at dir holds what says that a cluster
// follows dir, or would if it built.
func (s *survey) appliesItsClaim(dir string) bool {
	claims := s.claimsOf(dir)
	if slices.ContainsFunc(claims, func(c claim) bool { return path.Dir(c.file) == path.Join(dir, fluxNamespace) }) {
		return true
	}
	t := s.renderCluster(dir)
	_, packaged := ArtifactFolder(t)
	if t.HasOwnRoot() || t.Instance != nil && (t.Instance.Err != nil || t.Instance.Source.Substituted || t.Follows().Path == dir || packaged) {
		return true
	}
	return slices.ContainsFunc(t.Kustomizations, func(k *Kustomization) bool {
		return !k.External && k.Incomplete && len(k.Objects) == 0 && slices.ContainsFunc(claims, func(c claim) bool { return Within(k.Path, c.file) })
	})
}

// ownRoots lists the folders that a root and a source of the owner's own apply,
// unless those belong to one of the clusters.
func (s *survey) ownRoots(clusters []string) (dirs []string) {
	applied := sync.OnceValue(func() map[string]bool {
		files := map[string]bool{}
		for _, dir := range clusters {
			for _, o := range s.renderCluster(dir).Objects() {
				files[o.File] = true
			}
		}
		return files
	})
	for _, p := range s.pointers {
		inside := Within(p.path, p.File)
		if p.path == "." || slices.Contains(clusters, p.path) || !slices.Contains(s.repo.dirs, p.path) || s.isBelowAnother(p) ||
			!inside && !s.standsAlone(p) || s.sourceBeside(p) == nil || applied()[p.File] {
			continue
		}
		if t := s.renderCluster(p.path); t.HasOwnRoot() && (inside && len(clusters) > 0 || t.DefinesFlux()) {
			dirs = append(dirs, p.path)
		}
	}
	return dirs
}

// isBelowAnother reports whether p lies in a folder that a Kustomization elsewhere applies.
func (s *survey) isBelowAnother(p pointer) bool {
	return slices.ContainsFunc(s.pointers, func(other pointer) bool {
		return other.path != "." && Within(other.path, p.File) && !Within(other.path, other.File)
	})
}

// entryPoints returns the folders of the Kustomizations that nothing leads to.
func (s *survey) entryPoints() []string {
	// Most lie in a folder that a Kustomization elsewhere applies.
	applied := map[string]bool{}
	// A file that holds a cluster's own sync belongs to that cluster.
	synced := map[string]string{}
	for _, p := range s.pointers {
		applied[p.path] = applied[p.path] || !Within(p.path, p.File)
		if p.path != "." && Within(p.path, p.File) {
			synced[p.File] = p.path
		}
	}
	files := map[string][]string{}
	for _, p := range s.pointers {
		dir := cmp.Or(synced[p.File], path.Dir(p.File))
		above := dir
		for above != "." && !applied[above] {
			above = path.Dir(above)
		}
		if above == "." {
			files[dir] = append(files[dir], p.File)
		}
	}

	// Only rendering tells which of the rest are included by one another. Outer
	// folders go first, so that of two that lead to each other, the outer stays.
	dirs := slices.SortedFunc(maps.Keys(files), func(a, b string) int {
		return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), cmp.Compare(a, b))
	})
	reached := map[string]bool{}
	isReached := func(dir string) bool {
		return slices.ContainsFunc(files[dir], func(file string) bool { return reached[file] })
	}
	for _, dir := range dirs {
		if len(dirs) > 1 && !isReached(dir) {
			for _, o := range s.render(dir, outset{}).Objects() {
				reached[o.File] = reached[o.File] || !slices.Contains(files[dir], o.File)
			}
		}
	}
	return slices.DeleteFunc(dirs, isReached)
}
