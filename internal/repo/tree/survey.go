package tree

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// survey reads the files as they are written, since what is applied depends on
// the cluster that is yet to be found.
type survey struct {
	*renderer
	// claims are the places that something says a cluster follows.
	claims []claim
	// pointers are the Flux Kustomizations.
	pointers []pointer
}

// claim is the sync of a FluxInstance, of the chart's values, or of gotk-sync.yaml.
type claim struct {
	syncSpec
	file string
}

type pointer struct {
	*Object
	path string
}

var (
	hiddenFolder = regexp.MustCompile(`(?:^|/)\.[^/]*/`)
	variable     = regexp.MustCompile(`\$\{[^}]*\}|<<.*?>>`)
)

func (r *renderer) survey() *survey {
	if r.surveyed != nil {
		return r.surveyed
	}
	s := &survey{renderer: r}
	for _, name := range slices.Sorted(maps.Keys(r.repo.files)) {
		if !isYAML(name) || hiddenFolder.MatchString(name) || path.Base(name) == componentsFile {
			continue
		}
		data, _ := r.repo.read(name) // Faults are for Render to report.
		if !maySync(asText(data)) {
			continue
		}
		_ = eachDocument(name, data, func(doc document, _ string) {
			s.findClaims(name, doc.node.YNode())
			s.findPointer(doc)
		})
	}
	r.surveyed = s
	return s
}

// maySync spares most files the parser.
func maySync(text string) bool {
	has := func(word string) bool { return strings.Contains(text, word) }
	return has(flux.KustomizeGroup) || (has("sync:") || has(`sync"`)) && (has("instance") || has(flux.Instance))
}

// objectOf gives nil for a document that is no object.
func objectOf(doc document) *Object {
	o := &Object{File: doc.file, Line: doc.line, origin: doc.origin}
	if data, err := safely((*kyaml.RNode).MarshalJSON, doc.node); err != nil || o.decode(data) != nil {
		return nil
	}
	if group := o.group(); o.GetNamespace() == "" && (group == flux.KustomizeGroup || group == flux.SourceGroup) {
		o.SetNamespace(fluxNamespace)
	}
	return o
}

func (s *survey) findPointer(doc document) {
	if scalar(doc.node.YNode(), "kind") != flux.Kustomization {
		return
	}
	// One without a source is a patch.
	o := objectOf(doc)
	if o == nil || o.group() != flux.KustomizeGroup || o.text("spec", "sourceRef", "name") == "" {
		return
	}
	dir := cleanPath(o.text("spec", "path"))
	if isClassicSync(o) {
		s.claims = append(s.claims, claim{syncSpec{Path: dir}, doc.file})
	}
	s.pointers = append(s.pointers, pointer{o, dir})
}

// findClaims looks for a FluxInstance or the chart's values at any depth, which
// covers patches, ResourceSets, values files and ConfigMaps.
func (s *survey) findClaims(file string, node *kyaml.Node) {
	sync := descend(node, "instance", "sync")
	if scalar(node, "kind") == flux.Instance {
		sync = descend(node, "spec", "sync")
	}
	if dir := scalar(sync, "path"); dir != "" {
		s.claims = append(s.claims, claim{syncSpec{Kind: scalar(sync, "kind"), Name: scalar(sync, "name"), Path: cleanPath(dir)}, file})
	}
	if strings.Contains(node.Value, "sync:") && strings.Contains(node.Value, "\n") {
		embedded, _ := parseDocuments("", []byte(node.Value))
		for _, doc := range embedded {
			if doc.node.YNode().Kind == kyaml.MappingNode {
				s.findClaims(file, doc.node.YNode())
			}
		}
	}
	for _, child := range node.Content {
		s.findClaims(file, child)
	}
}

func descend(node *kyaml.Node, names ...string) *kyaml.Node {
	for _, name := range names {
		_, node = child(node, name)
	}
	return node
}

func scalar(node *kyaml.Node, name string) string {
	if value := descend(node, name); value != nil {
		return value.Value
	}
	return ""
}

// claimsOf lists those that name a folder.
func (s *survey) claimsOf(dir string) (claims []claim) {
	for _, c := range s.claims {
		// A variable stands for any name, as when clusters share one definition.
		matched, _ := path.Match(variable.ReplaceAllString(c.Path, "*"), dir)
		matched = matched && strings.Trim(variable.ReplaceAllString(c.Path, ""), "/") != ""
		// An OCI artifact or a bucket is often made from one folder.
		packaged := c.Kind != "" && c.Kind != flux.GitRepository
		switch {
		case packaged && c.Path == ".":
			matched = dir == strings.TrimSuffix(path.Dir(c.file), "/"+fluxNamespace)
		case packaged && !slices.Contains(s.repo.dirs, c.Path):
			matched = matched || strings.HasSuffix(dir, "/"+c.Path)
		}
		if matched || dir == c.Path {
			claims = append(claims, c)
		}
	}
	return claims
}

// standsAlone reports whether no other Kustomization lies in the folder of p.
func (s *survey) standsAlone(p pointer) bool {
	return !slices.ContainsFunc(s.pointers, func(other pointer) bool {
		return other.Object != p.Object && path.Dir(other.File) == path.Dir(p.File)
	})
}

// sourceBeside finds the source of p in the folder of p, or gives nil.
func (s *survey) sourceBeside(p pointer) *Object {
	return s.beside(p, objectID{flux.SourceGroup, newKustomization(p.Object).SourceRef()})
}

// variablesBeside finds the ConfigMaps that p substitutes from in the folder of p.
func (s *survey) variablesBeside(p pointer) (found []*Object) {
	for _, from := range nested.Maps(p.Unstructured, "spec", "postBuild", "substituteFrom") {
		ref := Ref{Kind: "ConfigMap", Namespace: p.GetNamespace(), Name: nested.Text(from, "name")}
		if o := s.beside(p, objectID{Ref: ref}); o != nil && o.Object["sops"] == nil {
			found = append(found, o)
		}
	}
	return found
}

func (s *survey) beside(p pointer, wanted objectID) *Object {
	entries, _ := fs.ReadDir(s.repo.fsys, path.Dir(p.File)) // It has been listed before.
	for _, entry := range entries {
		if name := path.Join(path.Dir(p.File), entry.Name()); isYAML(name) && entry.Name() != componentsFile {
			for _, o := range s.asWritten(name) {
				if o.id() == wanted {
					return o
				}
			}
		}
	}
	return nil
}
