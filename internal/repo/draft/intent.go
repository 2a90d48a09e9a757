package draft

import (
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Intent is what a draft's edits are meant to change. Each kind of edit records its own.
type Intent struct {
	// Paths are the files and folders that are written, included or deleted as a whole.
	Paths []string
	// Fields are those that are edited one by one.
	Fields []Field
}

// Field is a field of one object.
type Field struct {
	Object *tree.Object
	Path   []string
}

// Intent says what the edits so far are meant to change.
func (d *Draft) Intent() Intent { return d.intent }

// Covers reports whether every object of a file may change.
func (i Intent) Covers(file string) bool {
	return slices.ContainsFunc(i.Paths, func(name string) bool { return tree.Within(name, file) })
}

// FieldsOf lists the fields of an object that may change.
func (i Intent) FieldsOf(object *tree.Object) (paths [][]string) {
	for _, field := range i.Fields {
		if field.Object.Ref() == object.Ref() && field.Object.GetAPIVersion() == object.GetAPIVersion() {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

// The lists are clipped, so that a fork never writes to its origin's.

func (d *Draft) intendPath(name string) {
	d.intent.Paths = append(slices.Clip(d.intent.Paths), name)
}

func (d *Draft) intendField(object *tree.Object, path ...string) {
	d.intent.Fields = append(slices.Clip(d.intent.Fields), Field{object, slices.Clone(path)})
}
