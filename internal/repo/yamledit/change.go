package yamledit

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// The four changes from which every edit is made.

// replace writes want in place of the node at.
func (e *editor) replace(at place, want *yaml.Node) error {
	have := at.node()
	c := change{at: at, dropped: []*yaml.Node{have}, mutate: func() { *have = *want }}
	for _, w := range e.writers(have) {
		c.attempts = append(c.attempts, e.replaceText(at, want, w))
	}
	return e.apply(c)
}

// insert makes entry, an item or a key and its value, number i of a collection
// that is not empty.
func (e *editor) insert(at place, i int, entry ...*yaml.Node) error {
	collection := at.node()
	c := change{at: at, mutate: func() {
		collection.Content = slices.Insert(collection.Content, i*len(entry), entry...)
	}}
	var neighbour *yaml.Node
	if collection.Kind == yaml.SequenceNode {
		neighbour = collection.Content[max(0, i-1)]
	}
	for _, w := range e.writers(neighbour) {
		if isFlow(collection) {
			c.attempts = append(c.attempts, e.insertInFlow(collection, i, w.flowEntry(entry)))
		} else {
			c.attempts = append(c.attempts, e.insertInBlock(collection, i, entry, w))
		}
	}
	return e.apply(c)
}

// remove takes entry i out of a collection.
func (e *editor) remove(at place, i int) error {
	collection := at.node()
	if length(collection) == 1 && !isFlow(collection) {
		return e.replace(at, &yaml.Node{Kind: collection.Kind})
	}
	from, to := i*stride(collection), (i+1)*stride(collection)
	c := change{at: at, dropped: collection.Content[from:to], mutate: func() {
		collection.Content = slices.Delete(collection.Content, from, to)
	}}
	if isFlow(collection) {
		c.attempts = [][]splice{e.removeFromFlow(collection, i)}
	} else {
		c.attempts = e.removeFromBlock(collection, i)
	}
	return e.apply(c)
}

// swap exchanges the items i and j of a list, where i < j.
func (e *editor) swap(at place, i, j int) error {
	list := at.node()
	a, b := e.entry(list, i), e.entry(list, j)
	if !isFlow(list) {
		a.end, b.end = e.lineEnd(a.end), e.lineEnd(b.end)
		if e.startsLine(a.start) {
			a.start, b.start = e.headStart(list, i), e.headStart(list, j)
		}
	}
	return e.apply(change{
		at:       at,
		mutate:   func() { list.Content[i], list.Content[j] = list.Content[j], list.Content[i] },
		attempts: [][]splice{{{a, e.slice(b)}, {b, e.slice(a)}}},
	})
}
