package addon

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Revise makes in git the change between two renderings of some files of a
// Kustomization, and no other, so that a person's edits and comments stay.
func (e Editor) Revise(owner *tree.Kustomization, before, after []manifests.File) error {
	var errs []error
	for _, file := range after {
		i := slices.IndexFunc(before, func(old manifests.File) bool { return old.Path == file.Path })
		switch {
		case i < 0:
			errs = append(errs, e.addFile(owner, file))
		case !bytes.Equal(before[i].Content, file.Content):
			errs = append(errs, e.reviseFile(before[i], file))
		}
	}
	for _, old := range before {
		if !slices.ContainsFunc(after, func(file manifests.File) bool { return old.Path == file.Path }) {
			errs = append(errs, e.withdraw(e.Tree().Counterpart(ObjectsIn(old)[0])))
		}
	}
	return errors.Join(errs...)
}

func (e Editor) addFile(owner *tree.Kustomization, file manifests.File) error {
	file.Path = path.Join(owner.Path, file.Path)
	if err := RefuseRedefinition(e.Tree(), file); err != nil {
		return err
	}
	return errors.Join(e.CreateFile(file), e.Draft.Include(file.Path))
}

// withdraw deletes the file of an object, unless more would go with it.
func (e Editor) withdraw(object *tree.Object) error {
	if object == nil {
		return nil
	}
	content, err := fs.ReadFile(e.Files(), object.File)
	if err != nil {
		return err
	}
	if object.Generator != nil || len(ObjectsIn(manifests.File{Content: content})) != 1 {
		return report.Errorf(report.Refused, "%s defines more than %s", object.File, object.Ref()).WithHint("take that object out by hand")
	}
	return e.Draft.Withdraw(object.File)
}

func (e Editor) reviseFile(before, after manifests.File) error {
	var errs []error
	from, to := ObjectsIn(before), ObjectsIn(after)
	for i := range min(len(from), len(to)) {
		switch object := e.Tree().Counterpart(from[i]); {
		case object == nil: // Someone has removed it, and git wins.
		case object.GetKind() == flux.Secret:
			errs = append(errs, e.reviseSecret(object, from[i], to[i]))
		default:
			for _, change := range Changes(from[i].Object, to[i].Object) {
				errs = append(errs, e.reviseField(object, change))
			}
		}
	}
	return errors.Join(errs...)
}

func (e Editor) reviseSecret(secret *tree.Object, from, to *unstructured.Unstructured) error {
	if !secret.Encrypted {
		return report.Errorf(report.Refused, "%s is not encrypted, so it cannot take a secret", secret.File).WithHint("encrypt it with sops, or delete it")
	}
	values := nested.Bytes(to)
	for key := range nested.Data(from) {
		if _, kept := values[key]; !kept {
			values[key] = nil
		}
	}
	return e.Draft.SetSecret(secret, e.Keys, values)
}

func (e Editor) reviseField(object *tree.Object, change Change) error {
	present, field, found := locate(object.Object, change.Field)
	switch {
	case found && reflect.DeepEqual(present, change.To):
		return nil
	case !found || len(Changes(present, change.From)) > 0:
		e.Warn(object.File+": "+strings.Join(change.Field, ".")+" stays as it was edited by hand", "see that it suits the new options")
		return nil
	case change.To == nil:
		return e.Draft.Unset(object, field)
	}
	return e.Draft.Set(object, field, change.To)
}

// byName starts the element of a field that picks an item of a list by its name.
const byName = "name="

// locate follows a field through an object. It gives the value, or nil, and the
// field with each name=X as an index. found is false if a list lacks the item.
func locate(object any, field []string) (value any, indexed []string, found bool) {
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
	value, _, _ := locate(object, option.At[2:])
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
