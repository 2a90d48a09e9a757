package tree

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// SourceRef names the Kustomization's source, with the namespace filled in.
func (k *Kustomization) SourceRef() Ref {
	source := k.Spec.SourceRef
	return Ref{Kind: source.Kind, Namespace: cmp.Or(source.Namespace, k.Namespace), Name: source.Name}
}

// artifactOf finds the source of a Kustomization, and returns its files if they
// come from this repository.
func (r *round) artifactOf(k *Kustomization) *artifact {
	ref := k.SourceRef()
	if k == r.tree.Root {
		return r.rootFiles
	}
	request, generated := r.artifactRequests()[ref]
	if !generated {
		var files *artifact
		k.Source, files = r.resolveSource(ref)
		k.External = files == nil
		return files
	}

	k.Source = request.generator
	made := r.generate(request)
	k.External = made.files == nil && made.fault == nil
	if made.fault != nil {
		f := *made.fault
		k.report(f.at(k.Source.File, k.Source.LineOf("spec", "artifacts")))
	}
	return made.files
}

// resolveSource returns a source, and its files if it is this repository.
func (r *round) resolveSource(ref Ref) (*Object, *artifact) {
	root := r.tree.Root.Source
	if ref == root.Ref() {
		return root, r.rootFiles
	}
	source := r.find(flux.SourceGroup, ref)
	if source == nil || ref.Kind != "GitRepository" || !r.isThisRepository(specOf[gitSpec](source)) {
		return source, nil
	}
	return source, r.archiveOf(source)
}

func (r *round) isThisRepository(spec gitSpec) bool {
	root := specOf[gitSpec](r.tree.Root.Source)
	if !slices.ContainsFunc([]string{r.url, root.URL}, func(url string) bool { return sameRepository(url, spec.URL) }) {
		return false
	}
	if root.Ref == (gitSpec{}).Ref {
		// Git does not say which branch the cluster follows.
		return strings.HasPrefix(spec.revision(), branchPrefix)
	}
	return spec.revision() == root.revision()
}

func sameRepository(a, b string) bool {
	first, errFirst := git.ParseURL(a)
	second, errSecond := git.ParseURL(b)
	return errFirst == nil && errSecond == nil && first.Same(second)
}

const branchPrefix = "refs/heads/"

// revision follows source-controller's order of precedence.
func (s gitSpec) revision() string {
	switch {
	case s.Ref.Commit != "" || s.Ref.Name != "" || s.Ref.SemVer != "":
		return cmp.Or(s.Ref.Commit, s.Ref.Name, s.Ref.SemVer)
	case s.Ref.Tag != "":
		return "refs/tags/" + s.Ref.Tag
	}
	return branchPrefix + cmp.Or(s.Ref.Branch, "master")
}

func (r *renderer) archiveOf(source *Object) *artifact {
	spec := specOf[gitSpec](source)
	spec.URL, spec.Ref = "", gitSpec{}.Ref
	key := keyOf(spec)
	if r.archives[key] == nil {
		r.archives[key] = r.repo.archive(spec)
	}
	return r.archives[key]
}
