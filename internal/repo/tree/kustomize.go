package tree

import (
	"encoding/json"
	"io/fs"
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
// defines it, encrypted if any is. It removes those annotations.
func (l *loader) trace(annotations map[string]string, fallback *origin) *origin {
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
	sum := *fallback
	if i := slices.IndexFunc(places, func(i int) bool { return !l.marked[i].patch }); i >= 0 {
		sum = *l.marked[places[i]]
	}
	for _, i := range places {
		sum.encrypted = sum.encrypted || l.marked[i].encrypted
		sum.sealed = sum.sealed || l.marked[i].sealed
	}
	return &sum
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

func (l *loader) stage() (*stage, error) {
	s := &stage{FileSystem: filesys.MakeFsInMemory(), files: map[string][]byte{}, dirs: map[string]bool{}}
	for name, documents := range l.manifests {
		var text []byte
		for _, doc := range documents {
			node := doc.node.Copy()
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
	for name, data := range l.files {
		// A manifest that is also a generator's input must keep its bytes.
		if documents := l.manifests[name]; len(documents) == 0 || !documents[0].patch {
			s.files[name] = data
		}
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

// kustomize builds the layers with kustomize itself.
func (l *loader) kustomize(top *layer, shared *buildContext) (documents []document, err error) {
	defer recoverAsError(&err)
	s, err := l.stage()
	if err != nil {
		return nil, err
	}
	for dir, y := range l.layers {
		if err := s.addModernized(dir, y.config); err != nil {
			return nil, err
		}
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
		documents = append(documents, document{&resource.RNode, l.trace(annotations, top.origin)})
		if err := resource.SetAnnotations(annotations); err != nil {
			return nil, err
		}
	}
	return documents, nil
}
