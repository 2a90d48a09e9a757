package tree

import (
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// LineOf returns the line in File of a field, such as ("spec", "dependsOn",
// "0"). For a field that is not written there, because a patch adds it, it
// returns the line of the nearest enclosing one that is, or else Line.
func (o *Object) LineOf(field ...string) int {
	var root yaml.Node
	if o.origin == nil || o.Generator != nil || yaml.Unmarshal([]byte(o.origin.text), &root) != nil {
		return o.Line
	}
	offset := o.origin.textLine - 1
	line := o.Line
	node := mappingAt(&root, line-offset)
	for _, name := range field {
		var key *yaml.Node
		if key, node = child(node, name); key == nil {
			break
		}
		line = key.Line + offset
	}
	return line
}

// mappingAt finds the outermost mapping that starts on a line.
func mappingAt(node *yaml.Node, line int) *yaml.Node {
	if node.Kind == yaml.MappingNode && node.Line == line {
		return node
	}
	for _, each := range node.Content {
		if found := mappingAt(each, line); found != nil {
			return found
		}
	}
	return nil
}

// child returns the node that introduces a field or an item, and its value.
func child(node *yaml.Node, name string) (key, value *yaml.Node) {
	switch {
	case node == nil:
	case node.Kind == yaml.SequenceNode:
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i]
		}
	case node.Kind == yaml.MappingNode:
		for i := 0; i+1 < len(node.Content); i += 2 {
			if node.Content[i].Value == name {
				return node.Content[i], node.Content[i+1]
			}
		}
	}
	return nil, nil
}

// lineOfText returns the first line of the origin's text that has want outside
// a comment, by preference as a whole word, or 0.
func (o *origin) lineOfText(want string) int {
	best, n := 0, o.textLine
	for line := range strings.Lines(o.text) {
		code, _, _ := cutComment(line)
		if before, after, found := strings.Cut(code, want); found {
			if strings.TrimRight(after, "\"' \r\n") == "" && strings.TrimRight(before, "\"' ") != before {
				return n
			}
			if best == 0 {
				best = n
			}
		}
		n++
	}
	return best
}

// Comments returns the comments of the YAML document that defines the object,
// from the separator above it to the one below. For the product of a generator
// they are those of the kustomization.yaml, or of the ResourceSet.
func (o *Object) Comments() []Comment {
	if o.origin == nil {
		return nil
	}
	return comments(o.origin.text, o.origin.textLine)
}

// Comments returns the comments of a YAML file, such as that of a Problem.
func (t *Tree) Comments(file string) []Comment {
	return comments(asText(t.ReadFile(file)), 1)
}

// comments goes by lines, so that it works on broken YAML and finds those in
// patches and templates, which are YAML inside a text.
func comments(text string, n int) []Comment {
	var found []Comment
	for line := range strings.Lines(text) {
		if _, comment, ok := cutComment(line); ok {
			found = append(found, Comment{Line: n, Text: strings.TrimSpace(comment)})
		}
		n++
	}
	return found
}

var quotedOrComment = regexp.MustCompile(`(?:^|[\s\[{,])(?:"(?:[^"\\]|\\.)*"|'[^']*')|(?:^|\s)#`)

func cutComment(line string) (code, comment string, found bool) {
	if strings.Contains(line, "#") {
		for _, at := range quotedOrComment.FindAllStringIndex(line, -1) {
			if line[at[1]-1] == '#' {
				return line[:at[0]], line[at[1]:], true
			}
		}
	}
	return line, "", false
}
