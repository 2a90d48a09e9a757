package tree

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// Clusters returns, sorted, the cluster paths that a repository defines: those
// that its FluxInstances, values of the flux-instance chart and gotk-sync.yaml
// files follow. Failing those, it returns the folders of the Flux
// Kustomizations that no other one leads to.
func Clusters(fsys fs.FS) []string {
	s := surveyRepository(newRenderer(listRepository(fsys), Options{}))
	clusters := slices.DeleteFunc(slices.Clone(s.repo.dirs), func(dir string) bool { return s.syncOf(dir) == nil })
	if len(clusters) == 0 {
		clusters = s.entryPoints()
	}
	if len(clusters) == 0 {
		// A sync path that is missing is still worth a complaint.
		for _, sync := range s.syncs {
			if !variable.MatchString(sync.Path) {
				clusters = append(clusters, sync.Path)
			}
		}
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// survey reads the files as they are written, since what is applied depends on
// the cluster that is yet to be found.
type survey struct {
	*renderer
	// syncs are the places that something says a cluster follows.
	syncs []syncSpec
	// pointers are the Flux Kustomizations.
	pointers []pointer
}

type pointer struct{ file, path string }

var (
	hiddenFolder = regexp.MustCompile(`(?:^|/)\.[^/]*/`)
	variable     = regexp.MustCompile(`\$\{[^}]*\}|<<.*?>>`)
)

func surveyRepository(r *renderer) *survey {
	s := &survey{renderer: r}
	for _, name := range slices.Sorted(maps.Keys(r.repo.files)) {
		if !isYAML(name) || hiddenFolder.MatchString(name) || path.Base(name) == componentsFile {
			continue
		}
		data, _ := r.repo.read(name) // Faults are for Render to report.
		if text := asText(data); !strings.Contains(text, "sync") && !strings.Contains(text, flux.KustomizeGroup) {
			continue
		}
		documents, _ := parseDocuments(name, data)
		for _, doc := range documents {
			s.findSyncs(doc.node.YNode())
			s.findPointer(doc)
		}
	}
	return s
}

func (s *survey) findPointer(doc document) {
	if scalar(doc.node.YNode(), "kind") != kustomizev1.KustomizationKind {
		return
	}
	o := &Object{File: doc.file}
	data, err := safely((*kyaml.RNode).MarshalJSON, doc.node)
	// One without a source is a patch.
	if err != nil || o.decode(data) != nil || o.group() != flux.KustomizeGroup || o.text("spec", "sourceRef", "name") == "" {
		return
	}
	dir := cleanPath(o.text("spec", "path"))
	if isClassicSync(o) {
		s.syncs = append(s.syncs, syncSpec{Path: dir})
	}
	s.pointers = append(s.pointers, pointer{doc.file, dir})
}

// findSyncs looks for a FluxInstance or the chart's values at any depth, which
// covers patches, ResourceSets, values files and ConfigMaps.
func (s *survey) findSyncs(node *kyaml.Node) {
	sync := descend(node, "instance", "sync")
	if scalar(node, "kind") == "FluxInstance" {
		sync = descend(node, "spec", "sync")
	}
	if dir := scalar(sync, "path"); dir != "" {
		s.syncs = append(s.syncs, syncSpec{Kind: scalar(sync, "kind"), Name: scalar(sync, "name"), Path: cleanPath(dir)})
	}
	if strings.Contains(node.Value, "sync:") && strings.Contains(node.Value, "\n") {
		embedded, _ := parseDocuments("", []byte(node.Value))
		for _, doc := range embedded {
			if doc.node.YNode().Kind == kyaml.MappingNode {
				s.findSyncs(doc.node.YNode())
			}
		}
	}
	for _, child := range node.Content {
		s.findSyncs(child)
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

// syncOf returns the sync that follows a folder, or nil.
func (s *survey) syncOf(dir string) *syncSpec {
	for _, sync := range s.syncs {
		// A variable stands for any name, as when clusters share one definition.
		matched, _ := path.Match(variable.ReplaceAllString(sync.Path, "*"), dir)
		matched = matched && strings.Trim(variable.ReplaceAllString(sync.Path, ""), "/") != ""
		// An OCI artifact or a bucket is often made from one folder.
		packaged := sync.Kind != "" && sync.Kind != "GitRepository" &&
			strings.HasSuffix(dir, "/"+sync.Path) && !slices.Contains(s.repo.dirs, sync.Path)
		if dir == sync.Path || matched || packaged {
			return &sync
		}
	}
	return nil
}

// entryPoints returns the folders of the Kustomizations that nothing leads to.
func (s *survey) entryPoints() []string {
	// Most lie in a folder that a Kustomization elsewhere applies.
	applied := map[string]bool{}
	// A file that holds a cluster's own sync belongs to that cluster.
	synced := map[string]string{}
	for _, p := range s.pointers {
		applied[p.path] = applied[p.path] || !Within(p.path, p.file)
		if p.path != "." && Within(p.path, p.file) {
			synced[p.file] = p.path
		}
	}
	files := map[string][]string{}
	for _, p := range s.pointers {
		dir := cmp.Or(synced[p.file], path.Dir(p.file))
		above := dir
		for above != "." && !applied[above] {
			above = path.Dir(above)
		}
		if above == "." {
			files[dir] = append(files[dir], p.file)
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
			for _, o := range s.render(dir, nil).Objects() {
				reached[o.File] = reached[o.File] || !slices.Contains(files[dir], o.File)
			}
		}
	}
	return slices.DeleteFunc(dirs, isReached)
}
