package yamledit

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// writer turns new nodes into text in the style of the file.
type writer struct {
	mapIndent  int // of a map below its key
	listIndent int // of a dash below its key
	// quotes is the style of the text that a new one replaces or stands beside.
	quotes yaml.Style
	// literals allows blocks of text. What follows one can become part of it.
	literals bool
}

// writers returns the writers to try, in order. model may be nil.
func (e *editor) writers(model *yaml.Node) []writer {
	w := writer{literals: true}
	w.mapIndent = cmp.Or(e.indentOf(yaml.MappingNode, 0), 2)
	w.listIndent = e.indentOf(yaml.SequenceNode, w.mapIndent)
	if model != nil {
		w.quotes = model.Style & (yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle)
	}
	quoting := w
	quoting.literals = false
	return []writer{w, quoting}
}

// indentOf measures the first block of a kind that stands below a key.
func (e *editor) indentOf(kind yaml.Kind, otherwise int) int {
	for _, root := range slices.Concat([]*yaml.Node{e.root()}, e.roots) {
		for node := range walk(root) {
			for i := 1; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
				if value := node.Content[i]; value.Kind == kind && !isFlow(value) {
					return max(0, e.column(e.content(value))-(node.Content[i-1].Column-1))
				}
			}
		}
	}
	return otherwise
}

func newLine(column int) string { return "\n" + strings.Repeat(" ", column) }

// block writes a collection that is not empty, starting at column.
func (w writer) block(collection *yaml.Node, column int) string {
	w.quotes = 0
	var entries []string
	for entry := range slices.Chunk(collection.Content, stride(collection)) {
		entries = append(entries, w.blockEntry(entry, column))
	}
	return strings.Join(entries, newLine(column))
}

func (w writer) blockEntry(entry []*yaml.Node, column int) string {
	if len(entry) == 1 {
		return "-" + w.value(entry[0], yaml.SequenceNode, column)
	}
	return w.scalar(entry[0], false) + ":" + w.value(entry[1], yaml.MappingNode, column)
}

// value writes what follows the colon or dash of an entry that starts at column.
func (w writer) value(node *yaml.Node, parent yaml.Kind, column int) string {
	indent := w.mapIndent
	if parent == yaml.SequenceNode {
		indent = len("- ")
	} else if node.Kind == yaml.SequenceNode {
		indent = w.listIndent
	}
	switch {
	case w.literals && node.Tag == "!!str" && suitsLiteral(node.Value):
		return " " + literal(node.Value, column+indent)
	case node.Kind == yaml.ScalarNode:
		return " " + w.scalar(node, false)
	case len(node.Content) == 0:
		return " " + w.flow(node)
	case parent == yaml.SequenceNode:
		return " " + w.block(node, column+indent)
	default:
		return newLine(column+indent) + w.block(node, column+indent)
	}
}

// suitsLiteral reports whether text has several lines, and needs neither escapes
// nor white space at its edges, where an editor would not keep it.
func suitsLiteral(text string) bool {
	inner := strings.TrimSuffix(text, "\n")
	return strings.Contains(text, "\n") && inner != "" && inner == strings.TrimSpace(inner) &&
		!strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) })
}

func literal(text string, column int) string {
	text, endsInBreak := strings.CutSuffix(text, "\n")
	var block strings.Builder
	block.WriteString("|")
	if !endsInBreak {
		block.WriteString("-")
	}
	for line := range strings.SplitSeq(text, "\n") {
		if line == "" {
			block.WriteString("\n")
		} else {
			block.WriteString(newLine(column) + line)
		}
	}
	return block.String()
}

// flow writes a node on one line.
func (w writer) flow(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode {
		return w.scalar(node, true)
	}
	w.quotes = 0
	var entries []string
	for entry := range slices.Chunk(node.Content, stride(node)) {
		entries = append(entries, w.flowEntry(entry))
	}
	if node.Kind == yaml.MappingNode {
		return "{" + strings.Join(entries, ", ") + "}"
	}
	return "[" + strings.Join(entries, ", ") + "]"
}

func (w writer) flowEntry(entry []*yaml.Node) string {
	if len(entry) == 1 {
		return w.flow(entry[0])
	}
	return w.flow(entry[0]) + ": " + w.flow(entry[1])
}

// scalar writes a scalar on one line. Go's escapes are all YAML's too.
func (w writer) scalar(node *yaml.Node, inFlow bool) string {
	text := node.Value
	switch {
	case node.Tag == "!!binary":
		return "!!binary " + strings.Join(strings.Fields(text), "")
	case node.Tag != "!!str":
		return text
	case w.quotes == yaml.SingleQuotedStyle && strconv.CanBackquote(text) && !lineBreak.MatchString(text):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case w.quotes == 0 && canBePlain(text) && (!inFlow || !strings.ContainsAny(text, ",[]{}?:")):
		return text
	default:
		return strconv.Quote(text)
	}
}

// canBePlain asks the library, which also knows what YAML 1.1, as Kubernetes
// reads it, takes for a boolean or a number.
func canBePlain(text string) bool {
	written, err := yaml.Marshal(text)
	return err == nil && string(written) == text+"\n" && text != "<<" && text != "="
}
