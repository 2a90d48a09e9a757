package tree

import (
	"path"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// withWhatIsAppliedByHand completes a tree that lacks Flux or its root with what
// the owner applies to start it. It returns t if git has nothing of the kind.
func (r *renderer) withWhatIsAppliedByHand(t *Tree) *Tree {
	candidates := []func(*Tree) []*Object{r.fluxFolder, r.rootOutside}
	if pinnedBy := r.options.PinnedBy; pinnedBy != nil {
		candidates = []func(*Tree) []*Object{func(*Tree) []*Object { return fluxDefinition(pinnedBy) }}
	}
	var byHand []*Object
	for _, find := range candidates {
		if completeness(t) == 2 {
			break
		}
		more := slices.Clip(byHand)
		for _, o := range find(t) {
			isNew := t.find(o.group(), o.Ref()) == nil && !slices.ContainsFunc(more, func(other *Object) bool { return other.id() == o.id() })
			// An encrypted Secret is found wherever it lies, once Flux needs it.
			if isNew && o.Generator == nil && (!o.Encrypted || !o.Is("", flux.Secret)) {
				more = append(more, o)
			}
		}
		if len(more) == len(byHand) {
			continue
		}
		if fuller := r.render(t.Path, outset{byHand: more}); completeness(fuller) > completeness(t) {
			t, byHand = fuller, more
		}
	}
	return t
}

// completeness counts which of Flux and a root the tree has.
func completeness(t *Tree) (parts int) {
	if t.Instance != nil || t.Classic != nil || t.Installer != nil {
		parts++
	}
	if t.Root.Source.File != "" && t.Root.Definition.File != "" {
		parts++
	}
	return parts
}

// fluxFolder gives the objects of the cluster's flux-system folder, which `flux
// bootstrap` applies whether or not a kustomization.yaml lists it.
func (r *renderer) fluxFolder(t *Tree) (objects []*Object) {
	dirs := []string{path.Join(t.Path, fluxNamespace)}
	for _, p := range r.survey().pointers {
		if dir := path.Dir(p.File); p.path == t.Path && isClassicSync(p.Object) && path.Base(dir) == fluxNamespace {
			dirs = sets.Add(dirs, dir)
		}
	}
	for _, dir := range dirs {
		if slices.Contains(r.repo.dirs, dir) {
			objects = slices.Concat(objects, r.render(dir, outset{}).Root.Objects, r.asWritten(path.Join(dir, componentsFile)), r.asWritten(path.Join(dir, syncFile)))
		}
	}
	return objects
}

// rootOutside gives a root, its source and its variables that lie outside the folder that they apply.
func (r *renderer) rootOutside(t *Tree) []*Object {
	s := r.survey()
	for _, p := range s.pointers {
		if p.path != t.Path || !s.standsAlone(p) {
			continue
		}
		source := s.sourceBeside(p)
		if source != nil && (sameRepository(source.text("spec", "url"), r.options.URL) || r.options.URL == "" && t.Path != ".") {
			return append(s.variablesBeside(p), source, p.Object)
		}
	}
	return nil
}

// asWritten gives the objects of a file, with nothing applied to them.
func (r *renderer) asWritten(file string) (objects []*Object) {
	if !r.repo.files[file] {
		return nil
	}
	data, _ := r.repo.read(file) // A file that nothing applies has no Kustomization to report to.
	documents, _ := parseManifests(file, data)
	for _, doc := range documents {
		if o := objectOf(doc); o != nil {
			objects = append(objects, o)
		}
	}
	return objects
}

// fluxDefinition lists the objects that install Flux and give it its root.
func fluxDefinition(t *Tree) []*Object {
	objects := []*Object{t.Root.Source, t.Root.Definition}
	var releases []Release
	if operator, found := t.FindRelease(flux.Operator); found {
		releases = append(releases, operator)
	}
	if t.Instance != nil {
		if objects = append(objects, t.Instance.Source); t.Instance.Source.GetKind() == flux.HelmRelease {
			releases = append(releases, t.Release(t.Instance.Source))
		}
	}
	for _, release := range releases {
		objects = append(objects, release.Object, release.Source)
		for _, from := range specOf[releaseSpec](release.Object).ValuesFrom {
			objects = append(objects, t.Find("", from.Kind, release.Object.GetNamespace(), from.Name))
		}
	}
	for _, o := range t.objects {
		if o.ByHand || t.Classic != nil && o.GetLabels()[partOfLabel] == "flux" {
			objects = append(objects, o)
		}
	}
	return slices.DeleteFunc(objects, func(o *Object) bool { return o == nil || o.Owner == nil })
}
