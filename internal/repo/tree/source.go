package tree

import (
	"cmp"
	"path"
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
// can be read.
func (r *round) artifactOf(k *Kustomization) *artifact {
	ref := k.SourceRef()
	if k == r.tree.Root {
		return r.rootFiles
	}
	request, generated := r.artifactRequests()[ref]
	if !generated {
		source, files, f := r.resolveSource(ref)
		k.Source, k.External = source, files == nil || files.repo != r.repo
		if files == r.rootFiles {
			k.Path = path.Join(r.packagedFolder, k.Path)
		}
		if f != nil {
			k.report(f)
		}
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

// resolveSource returns a source, and its files if they can be read.
func (r *round) resolveSource(ref Ref) (*Object, *artifact, *fault) {
	if root := r.tree.Root.Source; ref == root.Ref() {
		return root, r.rootFiles, nil
	}
	source := r.find(flux.SourceGroup, ref)
	if source == nil || !r.options.FetchAll && !r.hasThisAddress(source) && !isFluxRelease(source) {
		return source, nil, nil
	}
	files, f := r.filesOf(source, nil)
	return source, files, f
}

// filesOf gives nil for a source that is not read. above are those that include it.
func (r *round) filesOf(source *Object, above []Ref) (*artifact, *fault) {
	repo := r.repo
	if !r.hasThisAddress(source) || !r.hasThisRevision(source) {
		var f *fault
		if repo, f = r.fetch(source.Ref().Kind+"/"+source.GetName(), source); repo == nil {
			return nil, f
		}
	}
	return r.archiveOf(repo, source, above), nil
}

// hasThisAddress reports whether a source reads this repository, whatever its name.
func (r *round) hasThisAddress(source *Object) bool {
	if source.GetKind() != flux.GitRepository {
		return false
	}
	url, rootURL := source.text("spec", "url"), r.tree.Root.Source.text("spec", "url")
	if r.options.URL != "" || rootURL != "" {
		return sameRepository(url, r.options.URL) || sameRepository(url, rootURL)
	}
	// Nothing tells this repository's address, so the folders that are read from the source do.
	return slices.ContainsFunc(r.known.Kustomizations, func(k *Kustomization) bool {
		return k.SourceRef() == source.Ref() && k.Path != "." && slices.Contains(r.repo.dirs, k.Path)
	})
}

// hasThisRevision reports whether a source of this repository holds the files that are rendered.
func (r *round) hasThisRevision(source *Object) bool {
	wanted, root := revisionOf(source), r.tree.Root.Source
	switch rootNamesOne := root.File != "" && root.GetKind() == flux.GitRepository; {
	case rootNamesOne && wanted == revisionOf(root):
		return true
	case r.options.Branch != "":
		return wanted == branchPrefix+r.options.Branch
	default:
		return !rootNamesOne && strings.HasPrefix(wanted, branchPrefix)
	}
}

func sameRepository(a, b string) bool {
	first, err := git.ParseURL(a)
	return err == nil && first.Is(b)
}

const branchPrefix = "refs/heads/"

func revisionOf(source *Object) string { return flux.RevisionOf(source.Unstructured).String() }
