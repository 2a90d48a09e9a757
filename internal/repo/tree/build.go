package tree

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// buildContext is what the builds of one repository share.
type buildContext struct {
	keys   Decrypter
	bases  *bases
	schema sync.Once
	// omitSchemas is that of Options.
	omitSchemas bool
}

// build is the output of kustomize, before decryption and substitution.
type build struct {
	items  []item
	faults []*fault
	vault  *vault
}

// item is an object as JSON, which takes a fraction of the memory of a node.
type item struct {
	json   []byte
	origin *origin
}

func (c *buildContext) build(source *artifact, r recipe, decrypts bool) *build {
	l := newLoader(source, &vault{keys: c.keys, decrypts: decrypts})
	l.bases = c.bases
	top, f := l.generate(r)
	if f != nil {
		return &build{faults: []*fault{f}, vault: l.vault}
	}
	l.load(top, nil)
	items := c.assemble(l, top)
	return &build{items: items, faults: l.faults, vault: l.vault}
}

// assemble gives the objects of the loaded layers. A plain list of objects needs
// no kustomize, whose time grows with the square of their number.
func (c *buildContext) assemble(l *loader, top *layer) []item {
	var products []product
	if top.transforms {
		products = c.transform(l, top)
	} else {
		for _, doc := range top.documents {
			data, err := safely(encodeListed, doc.parsed())
			products = append(products, product{item: item{c.slim(data), doc.origin}, err: err})
		}
	}
	var items []item
	for _, made := range products {
		switch at := made.origin; {
		case made.err != nil && strings.Contains(made.err.Error(), "json: unsupported type"):
			l.leaveOut(faultf(BuildFailed, "the object has a key that is not text; quote numbers, booleans and braces").at(at.file, at.line))
		case made.err != nil:
			l.leaveOut(faultf(BuildFailed, "not valid YAML: %s", cause(made.err)).at(at.file, at.line))
		case made.json != nil:
			items = append(items, made.item)
		}
	}
	return items
}

func safely(encode func(*yaml.RNode) ([]byte, error), node *yaml.RNode) (data []byte, err error) {
	defer recoverAsError(&err)
	return encode(node)
}

// encodeListed does what kustomize does to an object that nothing transforms.
// It returns nothing for one that is meant for local use.
func encodeListed(node *yaml.RNode) ([]byte, error) {
	annotations := node.GetAnnotations()
	if local, found := annotations[konfig.IgnoredByKustomizeAnnotation]; found && local != "false" {
		return nil, nil
	}
	for _, key := range resource.BuildAnnotations {
		delete(annotations, key)
	}
	delete(annotations, "config.kubernetes.io/origin")
	delete(annotations, "alpha.config.kubernetes.io/transformations")
	if err := node.SetAnnotations(annotations); err != nil {
		return nil, err
	}
	unfold(node.YNode())
	var object map[string]any
	if err := node.YNode().Decode(&object); err != nil {
		return nil, err
	}
	return json.Marshal(object)
}

// transform runs kustomize. Once something is left out, a failure may be due
// to that alone, so it tries again without the steps that need their target.
func (c *buildContext) transform(l *loader, top *layer) []product {
	if products, ok := l.inShards(top, c, usualShard); ok {
		return products
	}
	products, err := l.kustomize(top, c, nil)
	if err == nil {
		return products
	}
	f := l.explain(err, top)
	if len(l.faults) == 0 || f.Kind == DuplicateObject {
		l.leaveOut(f)
		return nil
	}
	f.Kind, f.Message = NotRendered, "without what is left out, "+f.Message
	if !slices.ContainsFunc(l.faults, func(f *fault) bool { return f.Kind.Blocks() }) {
		l.leaveOut(f)
	}
	for _, y := range l.layers {
		y.config.Patches = slices.DeleteFunc(y.config.Patches, func(patch types.Patch) bool { return patch.Target == nil })
		y.config.PatchesStrategicMerge, y.config.Replacements = nil, nil //nolint:staticcheck // Repositories still use it.
	}
	products, _ = l.kustomize(top, c, nil) // The first failure is reported.
	return products
}

var (
	failedFolder = regexp.MustCompile(`recursed accumulation of path '([^']*)'`)
	aboutPatch   = regexp.MustCompile(`patch|operation does not apply`)
	duplicateID  = regexp.MustCompile(`already registered id|ID conflict`)
)

// explain turns an error of kustomize into a fault in the layer that failed.
func (l *loader) explain(err error, top *layer) *fault {
	y := top
	for _, match := range failedFolder.FindAllStringSubmatch(err.Error(), -1) {
		if inner := l.layers[cleanPath(strings.ReplaceAll(match[1], `\`, "/"))]; inner != nil {
			y = inner
		}
	}
	f := faultf(BuildFailed, "kustomize cannot build %s: %s", y.dir, cause(err))
	if at := duplicateID.FindStringIndex(err.Error()); at != nil {
		f = y.duplicate(err.Error()[at[1]:])
	}
	if y == top && len(y.config.Patches) > 0 && y.origin.lineOfText("patches:") == 0 && aboutPatch.MatchString(f.Message) {
		return f.inSpec("patches")
	}
	return f.at(y.origin.file, y.origin.line).inSpec("path")
}

// duplicate finds the repeated object of the layer that an error speaks of.
func (y *layer) duplicate(message string) *fault {
	seen := map[Ref]document{}
	for _, doc := range y.documents {
		id := Ref{Kind: doc.kind, Name: doc.name}
		if first, found := seen[id]; found && strings.Contains(message, id.Kind) && strings.Contains(message, id.Name) {
			id.Namespace = doc.parsed().GetNamespace()
			return duplicated(id, first.origin, doc.origin)
		}
		seen[id] = doc
	}
	return faultf(DuplicateObject, "the build of %s yields one object twice", y.dir)
}

func duplicated(ref Ref, first, second *origin) *fault {
	f := faultf(DuplicateObject, "%s is defined twice in one build, also at %s:%d", ref, first.file, first.line)
	if first.file == second.file && first.line == second.line {
		f.Message = ref.String() + " is included twice in one build"
	}
	return f.at(second.file, second.line).about(ref)
}

// keyOf identifies a value that is made of JSON types, so encoding cannot fail.
func keyOf(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}
