package draft

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/internal/yamledit"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Set changes one field of an object, in the file that defines it.
func (d *Draft) Set(object *tree.Object, field []string, value any) error {
	return d.editObject(object, func(data []byte, doc yamledit.Selector) ([]byte, error) {
		return yamledit.Set(data, doc, field, value)
	})
}

// Append adds an item to a list of an object, in the file that defines it.
func (d *Draft) Append(object *tree.Object, field []string, item any) error {
	return d.editObject(object, func(data []byte, doc yamledit.Selector) ([]byte, error) {
		return yamledit.Append(data, doc, field, item)
	})
}

type edit func(data []byte, doc yamledit.Selector) ([]byte, error)

func (d *Draft) editObject(object *tree.Object, change edit) error {
	return d.Edit(object.File, func(data []byte) ([]byte, error) {
		if _, encrypted := secrets.Inspect(data, secrets.FormatOf(object.File)); encrypted {
			return nil, errors.New("it is encrypted")
		}
		return applyTo(object, data, change)
	})
}

func applyTo(object *tree.Object, data []byte, change edit) ([]byte, error) {
	edited, err := change(data, yamledit.Selector{Kind: object.GetKind(), Name: object.GetName()})
	if errors.Is(err, yamledit.ErrNoDocument) {
		return nil, fmt.Errorf("%s %s is generated or renamed on its way to the cluster", object.GetKind(), object.GetName())
	}
	return edited, err
}

// SetSecret changes values of a Secret in the sops file that defines it. A nil
// value removes the key. The file keeps its other keys and its recipients.
func (d *Draft) SetSecret(secret *tree.Object, keys secrets.Keyring, values map[string][]byte) error {
	return d.Edit(secret.File, func(data []byte) ([]byte, error) {
		return keys.Edit(data, secrets.YAML, func(plain []byte) ([]byte, error) {
			return applyTo(secret, plain, func(plain []byte, doc yamledit.Selector) (_ []byte, err error) {
				for _, key := range slices.Sorted(maps.Keys(values)) {
					if plain, err = setSecretValue(plain, doc, secret, key, values[key]); err != nil {
						return nil, err
					}
				}
				return plain, nil
			})
		})
	})
}

// setSecretValue writes to the field that the file already uses.
func setSecretValue(plain []byte, doc yamledit.Selector, secret *tree.Object, key string, value []byte) ([]byte, error) {
	stringData, _ := secret.Object["stringData"].(map[string]any)
	field, text := "data", base64.StdEncoding.EncodeToString(value)
	if stringData[key] != nil || secret.Object["data"] == nil {
		field, text = "stringData", string(value)
	}
	if value == nil {
		return yamledit.Delete(plain, doc, []string{field, key})
	}
	return yamledit.Set(plain, doc, []string{field, key}, text)
}
