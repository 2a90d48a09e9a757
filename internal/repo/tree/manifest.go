package tree

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
)

// origin is the place in git that an object comes from.
type origin struct {
	file string
	line int
	// text is the YAML document around line, and textLine its first line.
	text     string
	textLine int

	// patch is set when the place only changes objects that others define.
	patch             bool
	encrypted, sealed bool
}

// document is one YAML document, or one item of a List.
type document struct {
	// node is nil for a document that is shelved.
	node *yaml.RNode
	*origin
	// kind and name are set for a Kubernetes object.
	kind, name string
}

// parsed gives the node, which for a shelved document is made anew.
func (d document) parsed() *yaml.RNode {
	if d.node != nil {
		return d.node
	}
	growth := maxAliasGrowth
	node, _ := parseNode(d.text, &growth) // It has been parsed before.
	return node
}

// separator is what kustomize splits a file at, before any parsing.
var separator = regexp.MustCompile(`\n---(.*)\n`)

// asText is for searching a file. Flux's parsers take UTF-16 too, and get its bytes.
func asText(data []byte) string { return textfile.DecodeString(string(data)) }

// overlooked finds documents that kustomize skips without a word, since it
// looks for the separator before it decodes UTF-16.
func overlooked(file string, data []byte) *fault {
	text := asText(data)
	if text == string(data) {
		return nil
	}
	seen, _ := parseDocuments(file, data)
	if all, _ := parseDocuments(file, []byte(text)); len(all) > len(seen) {
		return faultf(Overlooked, "Flux reads only the first document of a file in UTF-16").at(file, all[len(seen)].line)
	}
	return nil
}

// parseDocuments reads a YAML file as kustomize does, but keeps positions and
// looks at the aliases before it expands them.
func parseDocuments(file string, data []byte) ([]document, *fault) {
	var documents []document
	if f := eachDocument(file, data, func(doc document, _ string) { documents = append(documents, doc) }); f != nil {
		return nil, f
	}
	return documents, nil
}

// eachDocument hands over each document, with the text that it was parsed from.
func eachDocument(file string, data []byte, visit func(doc document, text string)) *fault {
	rest := strings.ReplaceAll(string(data), "\r\n", "\n")
	growth := maxAliasGrowth
	for line := 1; rest != ""; {
		text, lines := rest, 0
		if at := separator.FindStringSubmatchIndex(rest); at == nil {
			rest = ""
		} else {
			text, lines = rest[:at[0]+1], strings.Count(rest[:at[1]], "\n")
			if trailer := strings.TrimSpace(rest[at[2]:at[3]]); trailer != "" && trailer[0] != '#' {
				return faultf(BuildFailed, "only a comment may follow --- on its line").at(file, line+lines-1)
			}
			rest = rest[at[1]:]
		}
		node, f := parseNode(text, &growth)
		if f != nil {
			return f.at(file, line+max(f.Line, 1)-1)
		}
		if !node.IsNilOrEmpty() {
			visit(document{node: node, origin: &origin{file: file, line: line + node.YNode().Line - 1, text: textfile.DecodeString(text), textLine: line}}, text)
		}
		line += lines
	}
	return nil
}

var (
	errorLine = regexp.MustCompile(`^yaml: line (\d+):`)
	anchor    = regexp.MustCompile(`&[\w-]`)
)

// parseNode parses one document. Its aliases may add up to growth nodes.
func parseNode(text string, growth *int) (*yaml.RNode, *fault) {
	var root yaml.Node
	err := yaml.NewDecoder(strings.NewReader(text)).Decode(&root)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err == nil {
		if f := measure(&root, 0, false, growth); f != nil {
			return nil, f
		}
		node := yaml.NewRNode(root.Content[0])
		// Expanding copies the document once for each of its levels.
		if strings.Contains(text, "<<") || anchor.MatchString(text) {
			err = expandAliases(node)
		}
		if err == nil {
			return node, nil
		}
	}
	f := faultf(BuildFailed, "not valid YAML: %s", cause(err))
	if match := errorLine.FindStringSubmatch(err.Error()); match != nil {
		f.Line, _ = strconv.Atoi(match[1])
	}
	return nil, f
}

func expandAliases(node *yaml.RNode) (err error) {
	defer recoverAsError(&err)
	return node.DeAnchor()
}

// measure walks a document as if its aliases were expanded, within the limits.
// An alias that contains itself passes the limit of depth.
func measure(node *yaml.Node, depth int, aliased bool, growth *int) *fault {
	if aliased {
		// Long texts count for more, or a few aliases could repeat megabytes.
		*growth -= 1 + len(node.Value)/128
	}
	switch {
	case depth > maxDepth:
		return faultf(TooLarge, "the YAML is nested more than %d levels deep", maxDepth)
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys:
		return faultf(TooLarge, "the YAML has a mapping of more than %d keys", maxKeys)
	case *growth < 0:
		return faultf(TooLarge, "the YAML's aliases expand to more than %d values", maxAliasGrowth)
	case node.Alias != nil:
		return measure(node.Alias, depth+1, true, growth)
	}
	for _, child := range node.Content {
		if f := measure(child, depth+1, aliased, growth); f != nil {
			return f
		}
	}
	return nil
}

// exceedsLimits vets YAML that kustomize will parse, and complain of, itself.
func exceedsLimits(file string, data []byte) *fault {
	if _, f := parseDocuments(file, data); f != nil && f.Kind == TooLarge {
		return f
	}
	return nil
}

// parseManifests reads a file of Kubernetes objects. The items of a List come
// after the other objects, as in kustomize.
func parseManifests(file string, data []byte) ([]document, *fault) {
	return readManifests(file, data, false)
}

// readManifests can shelve the objects: it then keeps only their text, which takes a tenth of the memory.
func readManifests(file string, data []byte, shelve bool) ([]document, *fault) {
	var objects, items []document
	var invalid *fault
	add := func(doc document, shelve bool) {
		if err := validate(doc.node); err != nil {
			invalid = cmp.Or(invalid, faultf(BuildFailed, "not a Kubernetes object: %v", err).at(file, doc.line))
			return
		}
		doc.kind, doc.name = doc.node.GetKind(), doc.node.GetName()
		switch list := doc.node.Field("items"); {
		case list == nil || !strings.HasSuffix(doc.kind, "List"):
			if shelve {
				doc.node = nil
			}
			objects = append(objects, doc)
		case list.Value.YNode().Kind != yaml.SequenceNode && !list.Value.IsTaggedNull():
			invalid = cmp.Or(invalid, faultf(BuildFailed, "the items of a List are not a list").at(file, doc.line))
		default:
			for _, item := range list.Value.Content() {
				place := *doc.origin
				place.line = doc.textLine + item.Line - 1
				items = append(items, document{node: yaml.NewRNode(item), origin: &place})
			}
		}
	}
	f := eachDocument(file, data, func(doc document, text string) { add(doc, shelve && text == doc.text) })
	for ; len(items) > 0; items = items[1:] {
		if !items[0].node.IsNilOrEmpty() {
			add(items[0], false)
		}
	}
	if f = cmp.Or(f, invalid); f != nil {
		return nil, f
	}
	return objects, nil
}

func validate(node *yaml.RNode) (err error) {
	defer recoverAsError(&err)
	if node.YNode().Kind != yaml.MappingNode {
		return errors.New("it has no keys and values")
	}
	if _, err := node.GetValidatedMetadata(); err != nil {
		return fmt.Errorf("it is %s", strings.TrimSuffix(cause(err), " in object"))
	}
	return nil
}
