package draft

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Set changes one field of an object, in the file that defines it.
func (d *Draft) Set(object *tree.Object, field []string, value any) error {
	return d.editObject(object, field, func(data []byte, doc yamledit.Selector) ([]byte, error) {
		return yamledit.Set(data, doc, field, value)
	})
}

// Append adds an item to a list of an object, in the file that defines it.
func (d *Draft) Append(object *tree.Object, field []string, item any) error {
	return d.editObject(object, field, func(data []byte, doc yamledit.Selector) ([]byte, error) {
		return yamledit.Append(data, doc, field, item)
	})
}

type edit func(data []byte, doc yamledit.Selector) ([]byte, error)

func (d *Draft) editObject(object *tree.Object, field []string, change edit) error {
	d.intendField(object, field...)
	return d.edit(object.File, func(data []byte) ([]byte, error) {
		if _, encrypted := secrets.Inspect(data, secrets.FormatOf(object.File)); encrypted {
			return nil, errors.New("it is encrypted")
		}
		return applyTo(object, data, change)
	})
}

func applyTo(object *tree.Object, data []byte, change edit) ([]byte, error) {
	doc := yamledit.Selector{Kind: object.GetKind(), Name: object.GetName(), Namespace: object.GetNamespace()}
	edited, err := change(data, doc)
	if errors.Is(err, yamledit.ErrNoDocument) {
		doc.Namespace = "" // An overlay may have moved it.
		edited, err = change(data, doc)
	}
	if errors.Is(err, yamledit.ErrNoDocument) {
		return nil, fmt.Errorf("%s %s is generated or renamed on its way to the cluster", object.GetKind(), object.GetName())
	}
	return edited, err
}

// Fork returns a copy to try edits on.
func (d *Draft) Fork() *Draft {
	fork := *d
	fork.created, fork.closed, fork.reasons = slices.Clone(d.created), slices.Clone(d.closed), slices.Clone(d.reasons)
	fork.edits = maps.Clone(d.edits)
	return &fork
}
