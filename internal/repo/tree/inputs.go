package tree

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

// loadFile reads a file that a layer names. If it cannot, it reports why and
// returns no name.
func (l *loader) loadFile(y *layer, entry string) (name string) {
	name, f := l.resolve(y, entry)
	if address, err := url.Parse(entry); f == nil && err == nil && strings.HasPrefix(address.Scheme, "http") {
		f = faultf(RemoteBase, "%s is taken for an address, so it is left out", entry)
	}
	if f == nil && l.source.isDir(name) {
		f = faultf(BuildFailed, "%s is a folder, not a file", name)
	}
	if _, loaded := l.files[name]; f == nil && !loaded {
		var data []byte
		if data, f = l.read(name); f == nil {
			l.files[name] = data
		}
	}
	if f != nil {
		l.leaveOut(y.blame(f, entry, "path"))
		return ""
	}
	return name
}

// loadYAML is loadFile for a file that kustomize will parse.
func (l *loader) loadYAML(y *layer, entry string) (name string) {
	if name = l.loadFile(y, entry); name == "" {
		return ""
	}
	if f := exceedsLimits(l.source.files[name], l.files[name]); f != nil {
		l.leaveOut(f)
		return ""
	}
	return name
}

// vetInline reports whether YAML that is written inside a layer may be parsed.
func (l *loader) vetInline(y *layer, text string) bool {
	f := exceedsLimits("", []byte(text))
	if f != nil {
		l.leaveOut(f.at(y.origin.file, y.origin.line).inSpec("patches"))
	}
	return f == nil
}

func (l *loader) loadPatches(y *layer) {
	config := &y.config
	config.Patches = slices.DeleteFunc(config.Patches, func(patch types.Patch) bool {
		return !l.loadPatch(y, patch, true)
	})
	//nolint:staticcheck // Repositories still use the deprecated field.
	config.PatchesJson6902 = slices.DeleteFunc(config.PatchesJson6902, func(patch types.Patch) bool {
		return !l.loadPatch(y, patch, false)
	})
	//nolint:staticcheck // Likewise.
	config.PatchesStrategicMerge = slices.DeleteFunc(config.PatchesStrategicMerge, func(entry types.PatchStrategicMerge) bool {
		if isInline(string(entry)) {
			return !l.loadPatch(y, types.Patch{Patch: string(entry)}, false)
		}
		return !l.loadPatch(y, types.Patch{Path: string(entry)}, false)
	})
}

// isInline reports whether an entry that may be either is YAML, not a path.
func isInline(entry string) bool {
	documents, f := parseManifests("", []byte(entry))
	return len(documents) > 0 || f != nil && strings.Contains(entry, "\n")
}

func (l *loader) loadPatch(y *layer, patch types.Patch, decryptable bool) bool {
	if !l.vetInline(y, patch.Patch) {
		return false
	}
	text := []byte(patch.Patch)
	if patch.Path != "" {
		name := l.loadYAML(y, patch.Path)
		if name == "" || decryptable && !l.decryptPatch(name) {
			return false
		}
		text = l.files[name]
	}
	documents, _ := parseManifests("", text) // If they are none, it is a JSON patch.
	l.merges = l.merges || len(documents) > 0
	return true
}

func (l *loader) decryptPatch(name string) bool {
	place := &origin{file: l.source.files[name], patch: true}
	l.decryptFile(name, formatOf(name), place)
	if place.sealed && l.vault.decrypts {
		l.leaveOut(faultf(NotRendered, "the patch %s cannot be decrypted, so it is left out", place.file).at(place.file, 1))
		return false
	}
	if documents, f := parseManifests(place.file, l.files[name]); place.encrypted && f == nil {
		for i := range documents {
			documents[i].origin = place
		}
		l.manifests[name] = documents
	}
	return true
}

// decryptFile replaces a sops file by its plaintext, if the controller would,
// and notes in place what was found.
func (l *loader) decryptFile(name string, format secrets.Format, place *origin) {
	data := l.files[name]
	if !hasMarker(data, format) {
		place.encrypted = place.encrypted || l.vault.seen(l.source.files[name])
		return
	}
	place.encrypted = true
	l.vault.decidesBuild = true
	if l.vault.decrypts && len(data) > maxEncryptedSize {
		l.leaveOut(faultf(BuildFailed, "Flux decrypts no file larger than %d MiB", maxEncryptedSize>>20).at(l.source.files[name], 1))
	}
	plain, ok := l.vault.open(l.source.files[name], data, format)
	if ok {
		l.files[name] = plain
	}
	place.sealed = place.sealed || !ok
}

func (l *loader) loadGenerators(y *layer) {
	for i := range y.config.ConfigMapGenerator {
		l.loadGenerator(y, &y.config.ConfigMapGenerator[i].GeneratorArgs, false)
	}
	for i := range y.config.SecretGenerator {
		l.loadGenerator(y, &y.config.SecretGenerator[i].GeneratorArgs, true)
	}
}

func (l *loader) loadGenerator(y *layer, args *types.GeneratorArgs, decryptable bool) {
	place := *y.origin
	place.line = max(place.lineOfText("name: "+args.Name), 1)
	load := func(entry string, format secrets.Format) bool {
		name := l.loadFile(y, entry)
		if name != "" && decryptable {
			l.decryptFile(name, format, &place)
		}
		return name != ""
	}
	args.FileSources = slices.DeleteFunc(args.FileSources, func(entry string) bool {
		key, file, named := strings.Cut(entry, "=")
		if !named {
			file = key
		}
		return !load(file, formatOf(key))
	})
	args.EnvSources = slices.DeleteFunc(args.EnvSources, func(entry string) bool {
		format := formatOf(entry)
		if format == secrets.Binary {
			format = secrets.Dotenv
		}
		return !load(entry, format)
	})

	if args.Options == nil {
		args.Options = &types.GeneratorOptions{}
	}
	annotations := map[string]string{l.mark(&place): ""}
	maps.Copy(annotations, args.Options.Annotations)
	args.Options.Annotations = annotations
}

// loadSettings loads the files that configure kustomize's transformers.
func (l *loader) loadSettings(y *layer) {
	config := &y.config
	unusable := func(entry string) bool { return l.loadYAML(y, entry) == "" }
	config.Configurations = slices.DeleteFunc(config.Configurations, unusable)
	config.Crds = slices.DeleteFunc(config.Crds, unusable)
	config.Replacements = slices.DeleteFunc(config.Replacements, func(field types.ReplacementField) bool {
		return field.Path != "" && unusable(field.Path)
	})
	if entry, found := config.OpenAPI["path"]; found && unusable(entry) {
		config.OpenAPI = nil
	}
	l.customSchema = l.customSchema || len(config.OpenAPI) > 0

	//nolint:staticcheck // kustomize cannot expand these without printing a warning.
	if len(config.Vars) > 0 {
		l.leaveOut(y.blame(faultf(NotRendered, "the deprecated vars of kustomize are not expanded"), "vars:", "path"))
	}
	config.Vars = nil //nolint:staticcheck // Likewise.
}

// loadPlugins returns the generators, transformers or validators that are safe
// to run. kustomize itself refuses all but its built-in ones.
func (l *loader) loadPlugins(chain []*layer, entries []string) []string {
	y := chain[len(chain)-1]
	var kept []string
	for _, entry := range entries {
		l.merges = true
		if !isInline(entry) {
			kept = append(kept, l.keep(y, []string{entry}, "path", func(name string) *fault { return l.loadPlugin(chain, name) })...)
			continue
		}
		documents, f := parseManifests("", []byte(entry))
		if f != nil {
			l.leaveOut(f.at(y.origin.file, 1))
		} else if l.loadPluginInputs(y, documents) {
			kept = append(kept, entry)
		}
	}
	return kept
}

func (l *loader) loadPlugin(chain []*layer, name string) *fault {
	y := chain[len(chain)-1]
	documents, f := l.include(chain, name, types.KustomizationKind)
	if f != nil {
		return f
	}
	// What such a configuration reads is known only once it is built.
	if folder := l.layers[name]; folder != nil && folder.transforms {
		return faultf(NotRendered, "the plugins in %s are themselves transformed, so they are left out", name)
	}
	if !l.loadPluginInputs(y, documents) {
		return faultf(NotRendered, "%s needs a file that cannot be read, so it is left out", name)
	}
	return nil
}

// loadPluginInputs loads the files that built-in plugins name, and reports
// whether all of them can be used.
func (l *loader) loadPluginInputs(y *layer, documents []document) bool {
	ok := true
	for _, doc := range documents {
		var config struct {
			Path, Patch, JSONOp, Env, TargetFilePath string
			Paths, Files, Envs                       []string
			Patches                                  string
			Replacements                             []struct{ Path string }
		}
		if decodeNode(doc.parsed(), &config) != nil {
			l.leaveOut(faultf(BuildFailed, "not a valid configuration of a %s", doc.kind).at(doc.file, doc.line))
			return false
		}
		inline := []string{config.Patch, config.JSONOp, config.Patches}
		parsed := []string{config.Path, config.TargetFilePath}
		for _, replacement := range config.Replacements {
			parsed = append(parsed, replacement.Path)
		}
		for _, entry := range config.Paths {
			if isInline(entry) {
				inline = append(inline, entry)
			} else {
				parsed = append(parsed, entry)
			}
		}
		for _, text := range inline {
			ok = l.vetInline(y, text) && ok
		}
		for _, entry := range parsed {
			ok = (entry == "" || l.loadYAML(y, entry) != "") && ok
		}
		for _, entry := range config.Files {
			ok = l.loadFile(y, entry[strings.Index(entry, "=")+1:]) != "" && ok
		}
		for _, entry := range append(config.Envs, config.Env) {
			ok = (entry == "" || l.loadFile(y, entry) != "") && ok
		}
	}
	return ok
}

// decodeNode reads a node into a struct as kustomize reads a configuration.
func decodeNode(node *yaml.RNode, into any) error {
	data, err := node.MarshalJSON()
	if err != nil {
		return err
	}
	return sigsyaml.Unmarshal(data, into)
}
