package tree

import (
	"encoding/json"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// A few dozen copy operations in a JSON patch would fill any memory.
func init() { jsonpatch.AccumulatedCopySizeLimit = maxExpansion }

// schemaLock guards kustomize's global OpenAPI schema. Builds share it, so it
// must not be loaded or changed while one runs.
var schemaLock sync.RWMutex

// loadSchema takes longer than most builds, and only merge patches need it.
func loadSchema() {
	schemaLock.Lock()
	defer schemaLock.Unlock()
	openapi.Schema()
}

// originMark starts the annotations that trace an object through a build.
// kustomize keeps its internal ones through every patch. Its own tracing is
// slow, and knows no lines.
const originMark = "internal.config.kubernetes.io/origin-"

// mark returns the annotation that stands for a place.
func (l *loader) mark(place *origin) string {
	l.marked = append(l.marked, place)
	return originMark + strconv.Itoa(len(l.marked)-1)
}

// trace sums up the places that an object's annotations name: the first that
// defines it, encrypted if any is. It removes those annotations, and also returns
// that first place as it was marked.
func (l *loader) trace(annotations map[string]string, fallback *origin) (_, first *origin) {
	var places []int
	for key := range annotations {
		if number, found := strings.CutPrefix(key, originMark); found {
			if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(l.marked) {
				places = append(places, i)
				delete(annotations, key)
			}
		}
	}
	slices.Sort(places)
	first = fallback
	if i := slices.IndexFunc(places, func(i int) bool { return !l.marked[i].patch }); i >= 0 {
		first = l.marked[places[i]]
	}
	sum := *first
	for _, i := range places {
		sum.encrypted = sum.encrypted || l.marked[i].encrypted
		sum.sealed = sum.sealed || l.marked[i].sealed
	}
	return &sum, first
}

// stage is the file system that kustomize sees: just what the loader gathered.
// A build calls only the two methods below.
type stage struct {
	filesys.FileSystem
	files map[string][]byte
	dirs  map[string]bool
}

func (s *stage) ReadFile(name string) ([]byte, error) {
	if data, found := s.files[cleanPath(filepath.ToSlash(name))]; found {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func (s *stage) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	if name = cleanPath(filepath.ToSlash(name)); s.dirs[name] {
		return filesys.ConfirmedDir(filepath.Join(filesys.Separator, name)), "", nil
	}
	return "", "", fs.ErrNotExist
}

// stage gives kustomize the selected objects, and the layers that lead to them.
func (l *loader) stage(top *layer, selected selection) (*stage, error) {
	s := &stage{FileSystem: filesys.MakeFsInMemory(), files: maps.Clone(l.files), dirs: map[string]bool{}}
	leftOut := map[string]bool{}
	for _, y := range l.layers {
		for _, entry := range y.config.Resources {
			name := path.Join(y.dir, entry)
			leftOut[name] = selected != nil && l.leavesOut(name, selected)
		}
	}
	for dir, y := range l.layers {
		if leftOut[dir] && y != top {
			continue
		}
		config := y.config
		config.Resources = slices.DeleteFunc(slices.Clone(config.Resources), func(entry string) bool { return leftOut[path.Join(dir, entry)] })
		if err := s.addModernized(dir, config); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.manifests)) {
		documents := l.manifests[name]
		// A manifest that is also a generator's input must keep its bytes.
		if _, isInput := l.files[name]; leftOut[name] || isInput && (len(documents) == 0 || !documents[0].patch) {
			continue
		}
		var text []byte
		for _, doc := range documents {
			if !doc.patch && !selected.has(doc) {
				continue
			}
			node := doc.parsed().Copy()
			if err := node.PipeE(yaml.SetAnnotation(l.mark(doc.origin), "")); err != nil {
				return nil, err
			}
			unfold(node.YNode())
			marked, err := node.String()
			if err != nil {
				return nil, err
			}
			text = append(append(text, "---\n"...), marked...)
		}
		s.files[name] = text
	}
	return s, nil
}

// unfold fixes the value of each folded text. Writing one can add blank lines
// to it, which must happen once, as it does in Flux.
func unfold(node *yaml.Node) {
	if node.Style&yaml.FoldedStyle != 0 {
		var value string
		if text, err := yaml.Marshal(node); err == nil && yaml.Unmarshal(text, &value) == nil {
			node.Value, node.Style = value, yaml.DoubleQuotedStyle
		}
	}
	for _, child := range node.Content {
		unfold(child)
	}
}

func (s *stage) addLayer(dir string, config types.Kustomization) error {
	// Leaving things out must not make it empty, which is an error.
	config.MetaData = &types.ObjectMeta{}
	data, err := json.Marshal(config)
	s.dirs[dir] = true
	s.files[path.Join(dir, konfig.DefaultKustomizationFileName())] = data
	return err
}

// product is an object that kustomize gives, or why it is not JSON.
type product struct {
	item
	err error
	// from is the origin of the document or the generator that it started as.
	from *origin
}

// kustomize builds the selected objects of the layers with kustomize itself.
func (l *loader) kustomize(top *layer, shared *buildContext, selected selection) (products []product, err error) {
	defer recoverAsError(&err)
	s, err := l.stage(top, selected)
	if err != nil {
		return nil, err
	}

	if l.merges {
		shared.schema.Do(loadSchema)
	}
	if l.customSchema {
		schemaLock.Lock()
		defer schemaLock.Unlock()
		openapi.Schema()
		defer openapi.Schema()
		defer openapi.ResetOpenAPI()
	} else {
		schemaLock.RLock()
		defer schemaLock.RUnlock()
	}

	options := &krusty.Options{LoadRestrictions: types.LoadRestrictionsNone, PluginConfig: types.DisabledPluginConfig()}
	if top.config.SortOptions != nil {
		options.Reorder = krusty.ReorderOptionUnspecified // Any other value prints a warning.
	}
	resources, err := krusty.MakeKustomizer(options).Run(s, filepath.Join(filesys.Separator, top.dir))
	if err != nil {
		return nil, err
	}
	for _, resource := range resources.Resources() {
		annotations := resource.GetAnnotations()
		var made product
		made.origin, made.from = l.trace(annotations, top.origin)
		if err := resource.SetAnnotations(annotations); err != nil {
			return nil, err
		}
		made.json, made.err = safely((*yaml.RNode).MarshalJSON, &resource.RNode)
		made.json = shared.slim(made.json)
		products = append(products, made)
	}
	return products, nil
}
