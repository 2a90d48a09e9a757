package yamledit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// The parser tells where a node starts. This file finds where it ends, and where
// the punctuation and comments around it are.

func (s source) start(node *yaml.Node) int { return s.offset(node.Line, node.Column) }

// span covers a node with its anchor and tag, and without comments around it.
func (s source) span(node *yaml.Node) span { return span{s.start(node), s.end(node)} }

// afterProperties skips a node's anchor and tag.
func (s source) afterProperties(node *yaml.Node) int {
	at := s.start(node)
	for _, has := range []bool{node.Anchor != "", node.Style&yaml.TaggedStyle != 0} {
		if has {
			at = s.wordEnd(s.nextToken(at))
		}
	}
	return at
}

func (s source) content(node *yaml.Node) int { return s.nextToken(s.afterProperties(node)) }

func (s source) end(node *yaml.Node) int {
	switch {
	case node.Kind == yaml.AliasNode:
		return s.afterText(s.start(node), "*"+node.Value)
	case isFlow(node):
		return s.flowEnd(node)
	case len(node.Content) > 0:
		return s.end(node.Content[len(node.Content)-1])
	case isBlockScalar(node):
		return s.blockScalarEnd(node)
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return s.quotedEnd(s.content(node))
	case node.Value == "":
		return s.afterProperties(node)
	default:
		return s.afterText(s.content(node), node.Value)
	}
}

// afterText skips a text that has no escapes. Folding and indentation change
// only its white space.
func (s source) afterText(at int, text string) int {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(whiteSpace, r) }) {
		at = min(s.skip(at, whiteSpace)+len(word), len(s.text))
	}
	return at
}

func (s source) blockScalarEnd(node *yaml.Node) int {
	text := strings.TrimRight(node.Value, whiteSpace)
	at := s.lineEnd(s.afterText(s.lineEnd(s.content(node)), text))
	blankLines := strings.Count(strings.TrimSuffix(node.Value[len(text):], "\n"), "\n")
	if text == "" && node.Value != "" {
		blankLines++
	}
	for range blankLines {
		at = s.lineEnd(s.nextLine(at))
	}
	return at
}

func (s source) quotedEnd(open int) int {
	for at := open + 1; at < len(s.text); at++ {
		switch quote := s.text[open]; {
		case quote == '"' && s.text[at] == '\\', quote == '\'' && s.has(at, "''"):
			at++
		case s.text[at] == quote:
			return at + 1
		}
	}
	return len(s.text)
}

func (s source) flowEnd(node *yaml.Node) int {
	open := s.content(node)
	at := min(open+1, len(s.text))
	if len(node.Content) > 0 {
		at = s.end(node.Content[len(node.Content)-1])
	}
	if node.Kind == yaml.MappingNode && !s.has(open, "{") {
		return at // a lone pair in a list: [a: b]
	}
	for at = s.nextToken(at); s.has(at, ",") || s.has(at, ":"); {
		at = s.nextToken(at + 1)
	}
	return min(at+1, len(s.text))
}

// entry covers an item with its dash, or a key with its value.
func (s source) entry(collection *yaml.Node, i int) span {
	end := s.end(valueAt(collection, i))
	switch {
	case collection.Kind == yaml.MappingNode, isFlow(collection):
		return span{s.start(collection.Content[i*stride(collection)]), end}
	case i == 0:
		return span{s.content(collection), end}
	default:
		return span{s.nextToken(s.end(collection.Content[i-1])), end}
	}
}

// afterIndicator is the offset after the colon or dash of an entry in a block.
func (s source) afterIndicator(collection *yaml.Node, i int) int {
	at := s.entry(collection, i).start
	if collection.Kind == yaml.MappingNode {
		at = s.nextToken(s.end(collection.Content[2*i]))
	}
	return min(at+1, len(s.text))
}

// headStart is the start of the comment lines right above an entry that starts
// its line, or else of that line.
func (s source) headStart(collection *yaml.Node, i int) int {
	floor := 0
	if i > 0 {
		floor = s.footEnd(s.entry(collection, i-1))
	}
	at := s.lineStart(s.entry(collection, i).start)
	for at > 0 {
		above := s.lineStart(s.previousLineEnd(at))
		if above < floor || !s.has(s.skip(above, " \t"), "#") {
			break
		}
		at = above
	}
	return at
}

// footEnd is the end of an entry's last line, or of the comment lines that are
// indented below it.
func (s source) footEnd(entry span) int {
	at := s.lineEnd(entry.end)
	for {
		next := s.skip(s.nextLine(at), " \t")
		if !s.has(next, "#") || s.column(next) <= s.column(entry.start) {
			return at
		}
		at = s.lineEnd(next)
	}
}
