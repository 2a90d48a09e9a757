package tree

import (
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// layer is one kustomization.yaml of a build.
type layer struct {
	dir    string
	config types.Kustomization
	// origin has no file when the controller generates the layer.
	origin *origin
	// documents are the objects of its resources, from all levels below.
	documents []document
	// size counts those and the layers below, each as often as it is included.
	size int
	// transforms is set when it, or a layer below, does more than list objects.
	transforms bool
}

// loader gathers all that one build reads. What is remote, missing, broken or
// past a limit it reports and leaves out, so that kustomize never sees it and
// the rest can still be rendered.
type loader struct {
	source *artifact
	vault  *vault
	// bases may be nil. ownsSource says that source is a copy, with some of them in it.
	bases      *bases
	ownsSource bool

	layers    map[string]*layer
	manifests map[string][]document
	// files are patches, generators' inputs and the like.
	files     map[string][]byte
	bytesRead int
	// marked are the origins that objects can name, by their index.
	marked []*origin

	faults []*fault
	// merges and customSchema say how the build uses the OpenAPI schema.
	merges, customSchema bool
}

func newLoader(source *artifact, vault *vault) *loader {
	return &loader{
		source: source, vault: vault,
		layers: map[string]*layer{}, manifests: map[string][]document{}, files: map[string][]byte{},
	}
}

func (l *loader) leaveOut(f *fault) { l.faults = append(l.faults, f) }

// blame places a fault at the entry of the layer that caused it. An entry that
// is not written there comes from the given field of the spec.
func (y *layer) blame(f *fault, entry, field string) *fault {
	if line := y.origin.lineOfText(entry); line > 0 {
		return f.at(y.origin.file, line)
	}
	return f.inSpec(field)
}

func (l *loader) read(name string) ([]byte, *fault) {
	if l.bytesRead > maxBuildBytes {
		return nil, faultf(TooLarge, "the build reads more than %d MiB", maxBuildBytes>>20)
	}
	data, f := l.source.repo.read(l.source.files[name])
	l.bytesRead += len(data)
	return data, f
}

func (l *loader) readLayer(y *layer, unmarshal func(*types.Kustomization, []byte) error) *fault {
	names := l.kustomizationFiles(y.dir)
	if len(names) == 0 {
		return faultf(BuildFailed, "the folder %s has no kustomization.yaml", y.dir)
	}
	file := l.source.files[names[0]]
	if len(names) > 1 {
		return faultf(BuildFailed, "%s has both %s and %s", y.dir, path.Base(names[0]), path.Base(names[1])).at(file, 1)
	}
	data, f := l.read(names[0])
	if f != nil {
		return f
	}
	y.origin = &origin{file: file, line: 1, text: asText(data), textLine: 1}
	// These parsers limit aliases and depth themselves.
	if err := unmarshal(&y.config, data); err != nil {
		if _, f := parseDocuments(file, data); f != nil {
			return f
		}
		return faultf(BuildFailed, "not a valid kustomization.yaml: %s", cause(err)).at(file, 1)
	}
	if faults := y.config.EnforceFields(); len(faults) > 0 {
		return faultf(BuildFailed, "not a valid kustomization.yaml: %s", faults[0]).at(file, 1)
	}
	return nil
}

// load follows every reference of a layer. above are the layers that lead to it.
func (l *loader) load(y *layer, above []*layer) {
	l.layers[y.dir] = y
	chain := append(slices.Clip(above), y)
	config := &y.config
	config.FixKustomization()
	onlyLists := types.Kustomization{TypeMeta: config.TypeMeta, MetaData: config.MetaData, Resources: config.Resources}
	y.transforms = !reflect.DeepEqual(*config, onlyLists)

	config.Resources = l.keep(y, config.Resources, "path", func(name string) *fault {
		documents, f := l.include(chain, name, types.KustomizationKind)
		y.documents = append(y.documents, documents...)
		return f
	})
	config.Components = l.keep(y, config.Components, "components", func(name string) *fault {
		_, f := l.include(chain, name, types.ComponentKind)
		return f
	})
	l.loadPatches(y)
	l.loadGenerators(y)
	l.loadSettings(y)
	config.Generators = l.loadPlugins(chain, config.Generators)
	config.Transformers = l.loadPlugins(chain, config.Transformers)
	config.Validators = l.loadPlugins(chain, config.Validators)
}

// keep returns the entries that can be loaded. It starts each with "./", so
// that kustomize cannot take one for an address.
func (l *loader) keep(y *layer, entries []string, field string, load func(name string) *fault) []string {
	var kept []string
	for _, entry := range entries {
		local := entry
		name, f := l.resolve(y, entry)
		if f != nil && f.Kind == RemoteBase && l.bases != nil {
			if local, f = l.includeBase(y, entry); f == nil {
				name, f = l.resolve(y, local)
			}
		}
		if f == nil {
			f = load(name)
		}
		if f != nil {
			l.leaveOut(y.blame(f, entry, field))
			continue
		}
		kept = append(kept, "./"+local)
	}
	return kept
}

var (
	remoteEntry = regexp.MustCompile(`(?i)^(?:https?:|ssh://|file://|git::|gh:|github\.com[:/]|[a-z][a-z0-9-]*@[^/]+[:/])`)
	credentials = regexp.MustCompile(`//[^/]*@|[?&].*`)
)

func isRemote(entry string) bool { return remoteEntry.MatchString(entry) }

func withoutLogin(address string) string {
	return credentials.ReplaceAllStringFunc(address, func(s string) string { return s[:len(s)-len(strings.TrimLeft(s, "/"))] })
}

// resolve returns the path in the source of an entry of a layer.
func (l *loader) resolve(y *layer, entry string) (string, *fault) {
	name := path.Join(y.dir, entry)
	switch {
	case isRemote(entry) && !l.source.isFile(name):
		return "", faultf(RemoteBase, "%s is fetched from the network, so it is left out", withoutLogin(entry))
	case entry == "":
		return "", faultf(BuildFailed, "a list of paths has an empty entry").at(y.origin.file, y.origin.line)
	case path.IsAbs(entry) || Within("..", name):
		return "", faultf(BuildFailed, "%s lies outside the source", entry)
	case !l.source.exists(name):
		return "", l.source.missing(name)
	}
	return name, nil
}

// include adds a file or a folder to the last layer of chain.
func (l *loader) include(chain []*layer, name, kind string) ([]document, *fault) {
	y := chain[len(chain)-1]
	part := &layer{}
	var f *fault
	switch {
	case l.source.isDir(name):
		part, f = l.loadFolder(chain, name, kind)
	case kind == types.ComponentKind:
		f = faultf(BuildFailed, "the component %s is a file, not a folder", name)
	default:
		part.documents, f = l.loadManifests(name)
		part.size = len(part.documents)
	}
	if f != nil {
		if y.origin.file == "" && l.source.isFile(name) && f.Kind == BuildFailed {
			f.Message += "; Flux reads every YAML file below " + y.dir + ", which has no kustomization.yaml"
		}
		return nil, f
	}
	if y.size+part.size > maxBuildSize {
		return nil, faultf(TooLarge, "the build has more than %d objects and folders", maxBuildSize)
	}
	y.size += part.size
	y.transforms = y.transforms || part.transforms
	return part.documents, nil
}

func (l *loader) loadFolder(chain []*layer, dir, kind string) (*layer, *fault) {
	if slices.ContainsFunc(chain, func(above *layer) bool { return Within(dir, above.dir) }) {
		return nil, faultf(BuildFailed, "%s is included from within itself", dir)
	}
	if len(chain) > maxDepth {
		return nil, faultf(TooLarge, "folders include one another more than %d levels deep", maxDepth)
	}
	y := l.layers[dir]
	if y == nil {
		y = &layer{dir: dir, size: 1}
		if f := l.readLayer(y, (*types.Kustomization).Unmarshal); f != nil {
			return nil, f
		}
		if y.config.CheckEmpty() != nil {
			return nil, faultf(BuildFailed, "the kustomization.yaml is empty; write \"resources: []\"").at(y.origin.file, 1)
		}
		l.load(y, chain)
	}
	if y.config.Kind != kind {
		return nil, faultf(BuildFailed, "%s is a %s, but is listed as a %s", dir, y.config.Kind, kind)
	}
	return y, nil
}

func (l *loader) loadManifests(name string) ([]document, *fault) {
	if documents, found := l.manifests[name]; found {
		return documents, nil
	}
	data, f := l.read(name)
	if f != nil {
		return nil, f
	}
	documents, f := readManifests(l.source.files[name], data, l.bytesRead > maxParsedBytes)
	if f == nil {
		l.manifests[name] = documents
		if rest := overlooked(l.source.files[name], data); rest != nil {
			l.leaveOut(rest)
		}
	}
	return documents, f
}
