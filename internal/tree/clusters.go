package tree

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// Clusters returns, sorted, the cluster paths that a repository defines: those
// that its FluxInstances, values of the flux-instance chart and gotk-sync.yaml
// files follow. Failing those, it returns the folders of the Flux
// Kustomizations that no other one leads to.
func Clusters(fsys fs.FS) []string {
	s := &survey{renderer: newRenderer(listRepository(fsys), Options{})}
	for _, name := range slices.Sorted(maps.Keys(s.repo.files)) {
		s.read(name)
	}
	clusters := s.existing(s.synced)
	if len(clusters) == 0 {
		clusters = s.entryPoints()
	}
	if len(clusters) == 0 {
		// A sync path that is missing is still worth a complaint.
		clusters = slices.DeleteFunc(s.synced, variable.MatchString)
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// survey reads the files as they are written, since what is applied depends on
// the cluster that is yet to be found.
type survey struct {
	*renderer
	// synced are the paths that something says a cluster follows.
	synced []string
	// pointers are the Flux Kustomizations.
	pointers []pointer
}

type pointer struct{ file, path string }

var (
	hiddenFolder = regexp.MustCompile(`(?:^|/)\.[^/]*/`)
	variable     = regexp.MustCompile(`\$\{[^}]*\}|<<.*?>>`)
)

func (s *survey) read(name string) {
	if extension := path.Ext(name); extension != ".yaml" && extension != ".yml" || hiddenFolder.MatchString(name) {
		return
	}
	data, _ := s.repo.read(name) // Faults are for Render to report.
	if path.Base(name) == componentsFile || !bytes.Contains(data, []byte("sync")) && !bytes.Contains(data, []byte(KustomizeGroup)) {
		return
	}
	documents, _ := parseDocuments(name, data)
	for _, doc := range documents {
		s.findSyncs(doc.node.YNode())
		if text(doc.node.YNode(), "kind") != kustomizev1.KustomizationKind || !strings.HasPrefix(text(doc.node.YNode(), "apiVersion"), KustomizeGroup+"/") {
			continue
		}
		o := &Object{File: name}
		if data, err := safely((*kyaml.RNode).MarshalJSON, doc.node); err != nil || o.decode(data) != nil {
			continue
		}
		target := cleanPath(o.text("spec", "path"))
		// One without a source is a patch.
		if o.text("spec", "sourceRef", "name") == "" {
			continue
		}
		if isClassicSync(o) {
			s.synced = append(s.synced, target)
		}
		s.pointers = append(s.pointers, pointer{name, target})
	}
}

// findSyncs looks for a FluxInstance or the chart's values at any depth, which
// covers patches, ResourceSets, values files and ConfigMaps.
func (s *survey) findSyncs(node *kyaml.Node) {
	sync := field(node, "instance", "sync")
	if text(node, "kind") == "FluxInstance" {
		sync = field(node, "spec", "sync")
	}
	if dir := field(sync, "path"); dir != nil && (dir.Value != "" || text(sync, "url") != "") {
		s.synced = append(s.synced, cleanPath(dir.Value))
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

func field(node *kyaml.Node, names ...string) *kyaml.Node {
	for _, name := range names {
		_, node = child(node, name)
	}
	return node
}

func text(node *kyaml.Node, name string) string {
	if value := field(node, name); value != nil {
		return value.Value
	}
	return ""
}

// existing returns the folders that the paths name. A variable stands for any
// name, as when several clusters share one definition.
func (s *survey) existing(paths []string) []string {
	var dirs []string
	for _, dir := range s.repo.dirs {
		if slices.ContainsFunc(paths, func(name string) bool {
			matched, _ := path.Match(variable.ReplaceAllString(name, "*"), dir)
			return name == dir || matched && strings.Trim(variable.ReplaceAllString(name, ""), "/") != ""
		}) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// entryPoints returns the folders of the Kustomizations that nothing leads to.
func (s *survey) entryPoints() []string {
	// Most lie in a folder that a Kustomization elsewhere applies.
	applied := map[string]bool{}
	for _, p := range s.pointers {
		applied[p.path] = applied[p.path] || !within(p.file, p.path)
	}
	files := map[string][]string{}
	for _, p := range s.pointers {
		dir := path.Dir(p.file)
		if p.path != "." && within(p.file, p.path) {
			dir = p.path
		}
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
			for _, o := range s.render(dir).Objects() {
				reached[o.File] = reached[o.File] || !slices.Contains(files[dir], o.File)
			}
		}
	}
	return slices.DeleteFunc(dirs, isReached)
}
