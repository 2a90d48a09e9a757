package yamledit

import (
	"cmp"
	"errors"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// editor is a file in the course of an edit. Each change parses it anew, which
// makes earlier nodes and places stale.
type editor struct {
	source
	roots    []*yaml.Node
	selected int
}

func newEditor(text string, doc Selector) (*editor, error) {
	if !utf8.ValidString(text) {
		return nil, notUTF8()
	}
	roots, err := parse(text)
	if err != nil {
		return nil, syntaxError(err)
	}
	e := &editor{source: newSource(text), roots: roots, selected: doc.pick(roots)}
	if e.selected < 0 {
		return nil, report.Errorf(report.Refused, "%w: kind %q, namespace %q, name %q", ErrNoDocument, doc.Kind, doc.Namespace, doc.Name)
	}
	if err := e.root().Decode(new(any)); err != nil {
		return nil, syntaxError(err)
	}
	return e, nil
}

func notUTF8() error {
	return report.Errorf(report.Usage, "the file is not UTF-8 text").WithHint("save it as UTF-8")
}

// parse returns the root of each document. A file with none has one empty
// document at its end.
func parse(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
	if len(roots) == 0 {
		roots = append(roots, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: len(text) + 2})
	}
	return roots, nil
}

var errorLine = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(line \d+):`)

// syntaxError keeps only the position: the parser's words may quote a secret.
func syntaxError(err error) error {
	position := ""
	if match := errorLine.FindStringSubmatch(err.Error()); match != nil {
		position = " (" + match[1] + ")"
	}
	return report.Errorf(report.Usage, "the file is not valid YAML%s", position).
		WithHint("look for wrong indentation, a tab, an open quote, a key given twice or a broken alias")
}

// pick returns the index of the document, or -1. One that states the namespace
// wins over one that states none.
func (s Selector) pick(roots []*yaml.Node) int {
	if s == (Selector{}) {
		return max(0, slices.IndexFunc(roots, func(root *yaml.Node) bool { return !isNull(root) }))
	}
	picked := -1
	for i, root := range roots {
		kind, name, namespace := field(root, "kind"), field(root, "metadata", "name"), field(root, "metadata", "namespace")
		switch {
		case isNull(root), cmp.Or(s.Kind, kind) != kind, cmp.Or(s.Name, name) != name:
		case cmp.Or(s.Namespace, namespace) == namespace:
			return i
		case namespace == "" && picked < 0:
			picked = i
		}
	}
	return picked
}

// field returns the text at path, or "".
func field(node *yaml.Node, path ...string) string {
	for _, key := range path {
		i := indexOf(node, key)
		if i < 0 {
			return ""
		}
		node = valueAt(node, i)
		node = cmp.Or(node.Alias, node)
	}
	return node.Value
}

func (e *editor) root() *yaml.Node { return e.roots[e.selected] }

// find follows path for as far as it exists.
func (e *editor) find(path []string) (place, error) {
	at := place{nodes: []*yaml.Node{e.root()}}
	for depth, element := range path {
		node := at.node()
		i := indexOf(node, element)
		switch {
		case node.Kind == yaml.AliasNode, i < 0 && depth < len(path)-1 && inherits(node, element):
			return at, aliasError(path)
		case i < 0:
			return at, nil
		}
		at = place{path[:depth+1], append(at.nodes, valueAt(node, i))}
	}
	return at, nil
}

// items returns the items of the list at path, which may be missing or null.
func (e *editor) items(path []string) ([]*yaml.Node, error) {
	at, err := e.find(path)
	switch node := at.node(); {
	case err != nil:
		return nil, err
	case node.Kind == yaml.AliasNode, len(at.path) < len(path) && inherits(node, path[len(at.path)]):
		return nil, aliasError(path)
	case len(at.path) < len(path), isNull(node):
		return nil, nil
	case node.Kind != yaml.SequenceNode:
		return nil, shapeError(path, "is not a list")
	default:
		return node.Content, nil
	}
}

// change is one step of an edit, said twice: on the nodes and on the text.
type change struct {
	// at is the node that mutate changes.
	at     place
	mutate func()
	// dropped are the nodes that it takes out of the document.
	dropped []*yaml.Node
	// attempts are ways to change the text likewise, the most careful first.
	attempts [][]splice
}

// apply adopts the first attempt whose text means what the mutated nodes do.
func (e *editor) apply(c change) error {
	if e.isShared(c) {
		return aliasError(c.at.path)
	}
	openBlock := e.closeFinalBlock(e.roots[len(e.roots)-1])
	spans := make([]span, len(c.at.nodes))
	for i, node := range c.at.nodes {
		spans[i] = e.span(node)
	}
	c.mutate()
	want := values(e.roots)
	if _, broken := want[e.selected].(undecodable); broken {
		return shapeError(c.at.path, "would no longer be valid YAML")
	}
	for _, attempt := range c.attempts {
		if e.adopt(attempt, want) || openBlock != nil && e.adopt(slices.Concat(attempt, openBlock), want) {
			return nil
		}
	}
	for i, node := range slices.Backward(c.at.nodes) {
		if attempt, ok := e.reencode(node, spans[i]); ok && e.adopt(attempt, want) {
			return nil
		}
	}
	return shapeError(c.at.path, "is written in a way that cannot be edited without losing something")
}

// isShared reports whether an alias stands for a node that c alters.
func (e *editor) isShared(c change) bool {
	dropped := map[*yaml.Node]bool{}
	for _, top := range c.dropped {
		for node := range walk(top) {
			dropped[node] = true
		}
	}
	for node := range walk(e.root()) {
		if node.Alias != nil && !dropped[node] && (dropped[node.Alias] || slices.Contains(c.at.nodes, node.Alias)) {
			return true
		}
	}
	return false
}

func (e *editor) adopt(attempt []splice, want []any) bool {
	text, ok := e.spliced(attempt)
	if !ok {
		return false
	}
	// A block of text that ends the file may need the final line break.
	for _, text := range []string{text, text + e.eol} {
		if roots, err := parse(text); err == nil && reflect.DeepEqual(values(roots), want) {
			e.source, e.roots = newSource(text), roots
			return true
		}
	}
	return false
}

func values(roots []*yaml.Node) []any {
	all := make([]any, len(roots))
	for i, root := range roots {
		all[i] = valueOf(root)
	}
	return all
}

var comment = regexp.MustCompile(`[\s\[\]{},"']#`)

// reencode has the library write node over old, unless a comment may be in the way.
func (e *editor) reencode(node *yaml.Node, old span) ([]splice, bool) {
	if old.end < old.start || comment.MatchString(e.text[old.start:old.end]) {
		return nil, false
	}
	for each := range walk(node) {
		each.HeadComment, each.LineComment, each.FootComment = "", "", "" // they lie outside old
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(node), encoder.Close()); err != nil {
		return nil, false
	}
	lines := strings.TrimSuffix(text.String(), "\n")
	return []splice{{old, strings.ReplaceAll(lines, "\n", newLine(e.column(old.start)))}}, true
}
