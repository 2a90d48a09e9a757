package yamledit

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// encode goes by way of flow style, in which the library quotes all text of
// several lines. As a block, it garbles some that starts with white space.
func encode(value any) (*yaml.Node, error) {
	wrapper := struct {
		Values []any `yaml:"values,flow"`
	}{[]any{value}}
	var node yaml.Node
	if err := node.Encode(wrapper); err != nil {
		return nil, report.Errorf(report.Failed, "cannot write a value of type %T as YAML", value)
	}
	for each := range walk(&node) {
		if each.Tag == "!!merge" { // the library leaves the text "<<" unquoted
			each.Tag, each.Style = "!!str", yaml.DoubleQuotedStyle
		}
	}
	return node.Content[1].Content[0], nil
}

// undecodable stands for the value of a node that has none, such as a map with
// the same key twice.
type undecodable struct{}

// valueOf returns what a node means, in a form that reflect.DeepEqual compares.
func valueOf(node *yaml.Node) any {
	var value any
	if err := node.Decode(&value); err != nil {
		return undecodable{}
	}
	return normalize(value)
}

func normalize(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = normalize(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = normalize(value[key])
		}
	case map[any]any:
		byText := make(map[string]any, len(value))
		for key, item := range value {
			text := fmt.Sprint(key)
			if _, isText := key.(string); !isText {
				text = fmt.Sprintf("%T(%s)", key, text)
			}
			byText[text] = normalize(item)
		}
		return byText
	case float64:
		if math.IsNaN(value) {
			return struct{ nan bool }{true}
		}
	}
	return value
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

func isBlockScalar(node *yaml.Node) bool { return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// stride is the number of nodes in an entry: a key and a value, or an item.
func stride(collection *yaml.Node) int {
	if collection.Kind == yaml.MappingNode {
		return 2
	}
	return 1
}

func length(collection *yaml.Node) int { return len(collection.Content) / stride(collection) }

// valueAt returns the value of entry i.
func valueAt(collection *yaml.Node, i int) *yaml.Node {
	return collection.Content[(i+1)*stride(collection)-1]
}

// indexOf returns the entry that a path element names, or -1.
func indexOf(collection *yaml.Node, element string) int {
	for i := range length(collection) {
		name := strconv.Itoa(i)
		if collection.Kind == yaml.MappingNode {
			name = collection.Content[2*i].Value
		}
		if name == element {
			return i
		}
	}
	return -1
}

// inherits reports whether a map gets key from a merge ("<<").
func inherits(node *yaml.Node, key string) bool {
	_, ok := inherited(node)[key]
	return ok
}

func inherited(node *yaml.Node) map[string]any {
	i := indexOf(node, "<<")
	if i < 0 || node.Content[2*i].Tag != "!!merge" {
		return nil
	}
	values, _ := valueOf(&yaml.Node{Kind: yaml.MappingNode, Content: node.Content[2*i : 2*i+2]}).(map[string]any)
	return values
}

// walk yields node and all below it in the order of the text. It does not
// follow aliases.
func walk(node *yaml.Node) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) {
		var visit func(*yaml.Node) bool
		visit = func(node *yaml.Node) bool {
			return yield(node) && !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !visit(child) })
		}
		visit(node)
	}
}

// place is a node and the way to it from the root of its document.
type place struct {
	path  []string
	nodes []*yaml.Node // one more than path: the root comes first
}

func (p place) node() *yaml.Node { return p.nodes[len(p.path)] }

func (p place) isRoot() bool { return len(p.path) == 0 }

func (p place) parent() place {
	return place{p.path[:len(p.path)-1], p.nodes[:len(p.path)]}
}

// index is the node's entry in its parent.
func (p place) index() int {
	parent := p.parent().node()
	return slices.Index(parent.Content, p.node()) / stride(parent)
}

func below(path []string, element string) []string { return append(slices.Clone(path), element) }
