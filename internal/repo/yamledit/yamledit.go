// Package yamledit changes values in a user's YAML file and leaves every other
// byte as it was, except that UTF-16 becomes UTF-8. Start with [Set].
//
// An edit splices text at the parser's positions, and counts only if the result
// parses to the expected value. Where no splice does, the smallest enclosing
// collection is written anew, unless that would lose a comment.
//
// A path element is a key, or an index in a list. Values are whatever
// go.yaml.in/yaml/v3 marshals: structs need yaml tags. An edit that would reach
// through an alias, or change what one stands for, is refused. Errors quote
// keys but never values; the caller adds the file's name.
package yamledit

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ErrNoDocument matches the error for a file in which the Selector picks nothing.
var ErrNoDocument = errors.New("no such document")

// Selector picks a document. An empty field matches anything, and a document
// with no namespace matches any. The zero value picks the first document that
// is not empty, and starts one in a file that has none.
type Selector struct {
	Kind, Name, Namespace string
}

// Set puts value at path, and creates missing parents. A comment at the end of
// the line stays. A list or map is changed entry by entry, so that the entries
// that stay keep their comments.
func Set(data []byte, doc Selector, path []string, value any) ([]byte, error) {
	want, err := encode(value)
	if err != nil {
		return nil, err
	}
	return edit(data, doc, func(e *editor) error {
		if err := e.set(path, want); err != nil {
			return err
		}
		if !e.holds(path, want) {
			return shapeError(path, "cannot be set: one of its keys is not text")
		}
		return nil
	})
}

// Delete removes the key or list item at path, if there is one. Comment lines
// above it stay. A collection that loses its last entry becomes [] or {}.
func Delete(data []byte, doc Selector, path []string) ([]byte, error) {
	if len(path) == 0 {
		return nil, report.Errorf(report.Failed, "cannot delete a whole YAML document")
	}
	return edit(data, doc, func(e *editor) error {
		at, err := e.find(path)
		if err != nil {
			return err
		}
		if len(at.path) >= len(path)-1 && inherits(at.nodes[len(path)-1], path[len(path)-1]) {
			return aliasError(path)
		}
		if len(at.path) < len(path) {
			return nil
		}
		return e.remove(at.parent(), at.index())
	})
}

// Append adds item to the end of the list at path, which may be missing or null.
func Append(data []byte, doc Selector, path []string, item any) ([]byte, error) {
	return addItem(data, doc, path, item, func(length int) int { return length })
}

// Insert is Append at a given index. The item goes above the comment lines of
// the one that it displaces.
func Insert(data []byte, doc Selector, path []string, index int, item any) ([]byte, error) {
	return addItem(data, doc, path, item, func(int) int { return index })
}

// RemoveItem removes every item that matches from the list at path, as Delete
// would. match is given scalars, []any and map[string]any.
func RemoveItem(data []byte, doc Selector, path []string, match func(any) bool) ([]byte, error) {
	return edit(data, doc, func(e *editor) error {
		items, err := e.items(path)
		if err != nil {
			return err
		}
		for i, item := range slices.Backward(items) {
			if match(valueOf(item)) {
				if err := e.removeAt(path, i); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func addItem(data []byte, doc Selector, path []string, item any, position func(length int) int) ([]byte, error) {
	node, err := encode(item)
	if err != nil {
		return nil, err
	}
	return edit(data, doc, func(e *editor) error {
		items, err := e.items(path)
		if err != nil {
			return err
		}
		index := position(len(items))
		if index < 0 || index > len(items) {
			return report.Errorf(report.Failed, "cannot insert at index %d of %s, whose length is %d", index, describe(path), len(items))
		}
		if len(items) == 0 {
			return e.set(path, &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{node}})
		}
		return e.insertAt(path, index, node)
	})
}

func edit(data []byte, doc Selector, change func(*editor) error) ([]byte, error) {
	text := textfile.Decode(data)
	e, err := newEditor(string(text), doc)
	if err != nil {
		return nil, err
	}
	// In UTF-16 Flux sees only the first document, and would start to apply the others.
	if len(e.roots) > 1 && !utf8.Valid(data) {
		return nil, notUTF8()
	}
	if err := change(e); err != nil {
		return nil, err
	}
	if e.text == string(text) {
		return data, nil
	}
	mark := data[:len(data)-len(textfile.TrimMark(data))]
	return []byte(string(mark) + e.text), nil
}

func describe(path []string) string {
	if len(path) == 0 {
		return "the document"
	}
	return strings.Join(path, ".")
}

func aliasError(path []string) error {
	return report.Errorf(report.Refused, "cannot edit %s: it shares its value through a YAML anchor or alias", describe(path)).
		WithHint("write the value out in place of the alias, or make the change by hand")
}

func shapeError(path []string, problem string) error {
	return report.Errorf(report.Refused, "%s %s", describe(path), problem).WithHint("correct the file, or make the change by hand")
}
