package tree

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// kustomize compares each object with every other, and holds several copies of
// all of them. So a large build is run in shards, where that gives the same result.
//
// Objects affect one another only by name: one refers to another that is renamed,
// or two end up with the same name. A shard is a run of objects, together with
// those that they name, and with the common ones, which a kustomization.yaml or a
// patch names or a generator makes.

// shardSize bounds the objects that a shard is run for.
type shardSize struct{ objects, bytes int }

var usualShard = shardSize{objects: 64, bytes: 1 << 20}

// maxCompanions bounds the other objects in a shard. With more, shards save nothing.
const maxCompanions = 256

// selection is the objects that a run of kustomize gets. A nil one has all.
type selection map[*origin]bool

func (s selection) has(doc document) bool { return s == nil || s[doc.origin] }

// sharding is a build that can be run in shards.
type sharding struct {
	*loader
	top    *layer
	shared *buildContext

	byName             map[string][]document
	prefixes, suffixes []string
	common             selection
}

// inShards reports false for a build that is small or cannot be split, and for
// one that fails: a run of the whole then says why.
func (l *loader) inShards(top *layer, shared *buildContext, size shardSize) ([]product, bool) {
	if len(top.documents) <= 2*size.objects && l.bytesRead <= 2*size.bytes {
		return nil, false
	}
	s := &sharding{loader: l, top: top, shared: shared, byName: map[string][]document{}, common: selection{}}
	if !s.findCommon() {
		return nil, false
	}

	var named []document
	for _, documents := range s.byName {
		named = append(named, slices.DeleteFunc(slices.Clone(documents), func(doc document) bool { return !s.common[doc.origin] })...)
	}
	// A place of the result is the objects between two common ones.
	_, common, ok := s.run(named, nil)
	places := make([][]product, len(common)+1)
	for rest := slices.DeleteFunc(slices.Clone(top.documents), s.common.has); ok && len(rest) > 0; {
		n, bytes := 0, 0
		for ; n < min(size.objects, len(rest)) && bytes < size.bytes; n++ {
			bytes += len(rest[n].text)
		}
		var own [][]product
		own, _, ok = s.run(rest[:n], rest[:n])
		if rest, ok = rest[n:], ok && len(own) == len(places); ok {
			for i := range places {
				places[i] = append(places[i], own[i]...)
			}
		}
	}
	for i, each := range common {
		places[i] = append(places[i], each)
	}
	return slices.Concat(places...), ok
}

// run builds a shard in which the references of some objects resolve. It
// returns the products of the wanted ones by their place, and the common products.
func (s *sharding) run(referrers, wanted []document) (places [][]product, common []product, ok bool) {
	selected, own := maps.Clone(s.common), selection{}
	for _, doc := range referrers {
		selected[doc.origin] = true
		s.selectNamedIn(doc.parsed().YNode(), selected)
	}
	for _, doc := range wanted {
		own[doc.origin] = true
	}
	if len(selected)-len(own) > maxCompanions {
		return nil, nil, false
	}
	products, err := s.kustomize(s.top, s.shared, selected)
	places = [][]product{nil}
	for _, each := range products {
		switch {
		case own[each.from]:
			places[len(places)-1] = append(places[len(places)-1], each)
		case s.common[each.from] || !selected[each.from]:
			places, common = append(places, nil), append(common, each)
		}
	}
	return places, common, err == nil
}

// findCommon reports false if the layers do something that goes by more than names.
func (s *sharding) findCommon() bool {
	listed := map[*origin]int{}
	for _, doc := range s.top.documents {
		listed[doc.origin]++
	}
	var settings []*yaml.Node
	for _, y := range s.layers {
		more, splits := s.settingsOf(y)
		if !splits {
			return false
		}
		settings = append(settings, more...)
		s.prefixes, s.suffixes = append(s.prefixes, y.config.NamePrefix), append(s.suffixes, y.config.NameSuffix)
		if y.config.Kind == types.ComponentKind {
			for _, doc := range y.documents {
				listed[doc.origin] = 0
			}
		}
	}
	for _, affixes := range []*[]string{&s.prefixes, &s.suffixes} {
		*affixes = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(*affixes))), func(affix string) bool { return affix == "" })
	}
	for name, documents := range s.manifests {
		for _, doc := range documents {
			if doc.patch {
				continue
			}
			if _, isInput := s.files[name]; isInput {
				return false // It is staged without marks.
			}
			s.byName[doc.name] = append(s.byName[doc.name], doc)
			// Only an object that is listed once has one place. `namespace:` renames a Namespace.
			if listed[doc.origin] != 1 || doc.kind == "Namespace" {
				s.common[doc.origin] = true
			}
		}
	}
	for _, node := range settings {
		s.selectNamedIn(node, s.common)
	}
	return true
}

// settingsOf gives all in a layer that may name an object.
func (s *sharding) settingsOf(y *layer) (settings []*yaml.Node, splits bool) {
	c := y.config
	if len(c.Replacements)+len(c.Generators)+len(c.Transformers)+len(c.Validators)+len(c.Crds)+len(c.OpenAPI) > 0 || c.SortOptions != nil ||
		slices.ContainsFunc(c.Labels, func(label types.Label) bool { return len(label.FieldSpecs) > 0 }) {
		return nil, false
	}
	parse := func(inline, file string) []document {
		documents, _ := parseDocuments("", append([]byte(inline), s.files[path.Join(y.dir, file)]...)) // kustomize refuses what does not parse.
		return documents
	}
	for _, file := range c.Configurations {
		for _, doc := range parse("", file) {
			if fields, _ := doc.node.Fields(); !slices.Equal(fields, []string{"nameReference"}) {
				return nil, false
			}
		}
	}
	patches := slices.Concat(c.Patches, c.PatchesJson6902) //nolint:staticcheck // Repositories still use it.
	for _, entry := range c.PatchesStrategicMerge {        //nolint:staticcheck // Likewise.
		if isInline(string(entry)) {
			patches = append(patches, types.Patch{Patch: string(entry)})
		} else {
			patches = append(patches, types.Patch{Path: string(entry)})
		}
	}
	for _, patch := range patches {
		for _, doc := range parse(patch.Patch, patch.Path) {
			if patch.Options != nil || mayRename(doc.node) {
				return nil, false
			}
			settings = append(settings, doc.node.YNode())
		}
	}
	c.Resources = nil
	text, err := json.Marshal(c)
	for _, doc := range parse(string(text), "") {
		settings = append(settings, doc.node.YNode())
	}
	return settings, err == nil && len(settings) > 0
}

// mayRename reports whether a JSON patch touches an object's identity, or puts one field's value into another.
func mayRename(patch *yaml.RNode) bool {
	if patch.YNode().Kind != yaml.SequenceNode {
		return false
	}
	var operations []struct{ Path, From string }
	return patch.YNode().Decode(&operations) != nil || slices.ContainsFunc(operations, func(op struct{ Path, From string }) bool {
		harmless := []string{"/spec", "/data", "/stringData", "/metadata/labels", "/metadata/annotations/"}
		return op.From != "" || !slices.ContainsFunc(harmless, func(start string) bool { return strings.HasPrefix(op.Path, start) })
	})
}

// selectNamedIn adds each object whose name is a value below node, with or without the layers' prefixes and suffixes.
func (s *sharding) selectNamedIn(node *yaml.Node, selected selection) {
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			s.selectNamedIn(child, selected)
		}
	}
	const longestName = 512
	if node.Kind != yaml.ScalarNode || len(node.Value) > longestName {
		return
	}
	for names, i := []string{node.Value}, 0; i < len(names); i++ {
		for _, doc := range s.byName[names[i]] {
			selected[doc.origin] = true
		}
		add := func(name string, found bool) {
			if found && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		for _, prefix := range s.prefixes {
			add(strings.CutPrefix(names[i], prefix))
		}
		for _, suffix := range s.suffixes {
			add(strings.CutSuffix(names[i], suffix))
		}
	}
}

// leavesOut reports whether a file or folder has objects, and does nothing but
// bring some that are not selected.
func (l *loader) leavesOut(name string, selected selection) bool {
	y := l.layers[name]
	if y == nil {
		return len(l.manifests[name]) > 0 && !slices.ContainsFunc(l.manifests[name], selected.has)
	}
	c := y.config
	return len(y.documents) > 0 && len(c.Components)+len(c.ConfigMapGenerator)+len(c.SecretGenerator)+len(c.Configurations) == 0 &&
		!slices.ContainsFunc(c.Resources, func(entry string) bool { return !l.leavesOut(path.Join(y.dir, entry), selected) })
}
