package addon

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// byName starts the element of a field that picks an item of a list by its name.
const byName = "name="

// Locate follows a field through an object. It gives the value, or nil, and the
// field with each name=X as an index. found is false if a list lacks the item.
func Locate(object any, field []string) (value any, indexed []string, found bool) {
	value = object
	for _, element := range field {
		list, isList := value.([]any)
		name, named := strings.CutPrefix(element, byName)
		index, notIndex := strconv.Atoi(element)
		if !named && notIndex != nil {
			fields, _ := value.(map[string]any)
			value, indexed = fields[element], append(indexed, element)
			continue
		}
		if named {
			index = slices.IndexFunc(list, func(item any) bool { return nameOf(item) == name })
		}
		if !isList || index < 0 || index >= len(list) {
			return nil, nil, false
		}
		value, indexed = list[index], append(indexed, strconv.Itoa(index))
	}
	return value, indexed, true
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	return nested.Text(fields, "name")
}

// Read gives an option's value in the object that keeps it, or "".
func Read(option manifests.Option, object map[string]any) string {
	value, _, _ := Locate(object, option.At[2:])
	switch {
	case option.Type == "switch":
		return strconv.FormatBool(value != nil)
	case value == nil:
		return ""
	}
	// People add arguments of their own beside the one that has the prefix.
	for word := range strings.FieldsSeq(fmt.Sprint(value)) {
		if rest, found := strings.CutPrefix(word, option.Prefix); found && option.Prefix != "" {
			return rest
		}
	}
	if option.Prefix != "" {
		return ""
	}
	return fmt.Sprint(value)
}

// Change is a field that differs between two renderings. Nil is a missing field.
type Change struct {
	Field    []string
	From, To any
}

// Changes lists the smallest fields that turn one rendering of an object into
// another, so that a person's edits to all the others can stay.
func Changes(from, to any) []Change { return changesAt(nil, from, to) }

func changesAt(field []string, from, to any) (changes []Change) {
	if reflect.DeepEqual(from, to) {
		return nil
	}
	fromMap, wasMap := from.(map[string]any)
	if toMap, isMap := to.(map[string]any); isMap && (wasMap || from == nil) {
		keys := sets.Union(sets.Keys(fromMap), sets.Keys(toMap))
		slices.Sort(keys)
		for _, key := range keys {
			changes = append(changes, changesAt(append(slices.Clone(field), key), fromMap[key], toMap[key])...)
		}
		return changes
	}
	fromList, _ := from.([]any)
	if toList, _ := to.([]any); len(toList) > 0 && len(toList) == len(fromList) {
		for i := range toList {
			element := strconv.Itoa(i)
			if name := nameOf(toList[i]); name != "" && name == nameOf(fromList[i]) {
				element = byName + name
			}
			changes = append(changes, changesAt(append(slices.Clone(field), element), fromList[i], toList[i])...)
		}
		return changes
	}
	return []Change{{field, from, to}}
}
