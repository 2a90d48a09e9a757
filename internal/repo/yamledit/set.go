package yamledit

import (
	"reflect"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// set makes the value at path equal to want, in as few and as small changes as
// it can find.
func (e *editor) set(path []string, want *yaml.Node) error {
	at, err := e.find(path)
	if err != nil {
		return err
	}
	have := at.node()
	switch {
	case e.holds(path, want):
		return nil
	case len(at.path) < len(path):
		return e.create(at, path[len(at.path):], want)
	case have.Kind != want.Kind, len(have.Content) == 0:
		return e.replace(at, want)
	case have.Kind == yaml.MappingNode:
		return e.setMap(path, have, want)
	default:
		return e.setList(path, have, want)
	}
}

// holds reports whether the value at path, written or merged in, equals want.
func (e *editor) holds(path []string, want *yaml.Node) bool {
	at, err := e.find(path)
	if err != nil {
		return false
	}
	if len(at.path) == len(path) {
		return reflect.DeepEqual(valueOf(at.node()), valueOf(want))
	}
	value, ok := inherited(at.node())[path[len(at.path)]]
	return ok && reflect.DeepEqual(value, valueOf(want))
}

// create adds the missing part of a path below at.
func (e *editor) create(at place, missing []string, want *yaml.Node) error {
	have := at.node()
	for _, element := range slices.Backward(missing) {
		key, err := encode(element)
		if err != nil {
			return err
		}
		want = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, want}}
	}
	switch {
	case have.Kind == yaml.SequenceNode:
		return shapeError(at.path, "is a list that has no item "+strconv.Quote(missing[0]))
	case have.Kind != yaml.MappingNode && !isNull(have):
		return shapeError(at.path, "is not a map")
	case len(have.Content) == 0:
		return e.replace(at, want)
	default:
		return e.insert(at, length(have), want.Content...)
	}
}

// setMap adds before it removes, so that the map is never empty on the way.
func (e *editor) setMap(path []string, have, want *yaml.Node) error {
	for key := range inherited(have) {
		if indexOf(want, key) < 0 {
			return aliasError(below(path, key))
		}
	}
	var unwanted []int
	for i := range length(have) {
		if key := have.Content[2*i]; indexOf(want, key.Value) < 0 && key.Tag != "!!merge" {
			unwanted = append(unwanted, i)
		}
	}
	for i := range length(want) {
		if err := e.set(below(path, want.Content[2*i].Value), valueAt(want, i)); err != nil {
			return err
		}
	}
	for _, i := range slices.Backward(unwanted) {
		if err := e.removeAt(path, i); err != nil {
			return err
		}
	}
	return nil
}

// setList brings each wanted item to its place, and then drops the others.
func (e *editor) setList(path []string, have, want *yaml.Node) error {
	targets := matchItems(have.Content, want.Content)
	for target, item := range want.Content {
		if err := e.placeItem(path, &targets, target, item); err != nil {
			return err
		}
	}
	for i, target := range slices.Backward(targets) {
		if target < 0 {
			if err := e.removeAt(path, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// placeItem puts the wanted item number target after the one before it, and
// keeps targets in step with the list.
func (e *editor) placeItem(path []string, targets *[]int, target int, item *yaml.Node) error {
	slot := 0
	if target > 0 {
		slot = slices.Index(*targets, target-1) + 1
	}
	from := slices.Index(*targets, target)
	if from < 0 {
		*targets = slices.Insert(*targets, slot, target)
		return e.insertAt(path, slot, item)
	}
	for (*targets)[slot] < 0 {
		slot++
	}
	if from != slot {
		at, err := e.find(path)
		if err != nil {
			return err
		}
		if err := e.swap(at, slot, from); err != nil {
			return err
		}
		(*targets)[slot], (*targets)[from] = target, (*targets)[slot]
	}
	return e.set(below(path, strconv.Itoa(slot)), item)
}

// matchItems returns for each item that the list has the wanted item that it
// becomes, or -1. A map or list that equals none is taken for an older version
// of the one wanted at its index.
func matchItems(have, want []*yaml.Node) []int {
	wanted := values(want)
	taken := make([]bool, len(want))
	targets := slices.Repeat([]int{-1}, len(have))
	for i, value := range values(have) {
		for j := range wanted {
			if !taken[j] && reflect.DeepEqual(value, wanted[j]) {
				targets[i], taken[j] = j, true
				break
			}
		}
	}
	for i := range min(len(have), len(want)) {
		if targets[i] < 0 && !taken[i] && have[i].Kind == want[i].Kind && have[i].Kind != yaml.ScalarNode {
			targets[i] = i
		}
	}
	return targets
}

func (e *editor) insertAt(path []string, i int, item *yaml.Node) error {
	at, err := e.find(path)
	if err != nil {
		return err
	}
	return e.insert(at, i, item)
}

func (e *editor) removeAt(path []string, i int) error {
	at, err := e.find(path)
	if err != nil {
		return err
	}
	return e.remove(at, i)
}
