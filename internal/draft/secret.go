package draft

import (
	"bytes"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fluxcd/pkg/ssa/utils"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/internal/yamledit"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// The two fields of a Secret that hold values.
const (
	encodedField = "data"
	textField    = "stringData"
)

// SetSecret changes values of a Secret in the sops file that defines it. A nil
// value removes the key. The file keeps its other keys and its recipients.
func (d *Draft) SetSecret(secret *tree.Object, keys secrets.Keyring, values map[string][]byte) error {
	format := secrets.FormatOf(secret.File)
	if format != secrets.JSON {
		format = secrets.YAML
	}
	return d.Edit(secret.File, func(data []byte) ([]byte, error) {
		envelope, encrypted := secrets.Inspect(data, format)
		if !encrypted {
			return nil, errors.New("a generator or a patch makes the Secret, from other files")
		}
		var plain []byte
		edited, err := keys.Edit(data, format, func(before []byte) (_ []byte, err error) {
			if plain, err = WithValues(before, secret, values); err != nil || format == secrets.YAML || bytes.Equal(plain, before) {
				return plain, err
			}
			return yaml.YAMLToJSON(plain)
		})
		switch {
		case err != nil || hides(edited, secret.GetName(), values):
			return edited, err
		case format == secrets.JSON:
			return nil, errors.New("its sops settings would leave the value readable")
		}
		// The file's own choice of what to encrypt covers only the other field.
		return secrets.EncryptSecret(plain, secrets.Rule{Recipients: envelope.Recipients})
	})
}

// hides reports whether each of the values is ciphertext in an encrypted file.
func hides(encrypted []byte, name string, values map[string][]byte) bool {
	objects, err := utils.ReadObjects(bytes.NewReader(encrypted))
	for _, object := range objects {
		for _, field := range []string{encodedField, textField} {
			written, _ := object.Object[field].(map[string]any)
			for key, value := range values {
				text, found := written[key].(string)
				if found && len(value) > 0 && object.GetName() == name && !strings.HasPrefix(text, "ENC[") {
					return false
				}
			}
		}
	}
	return err == nil && len(objects) > 0
}

// WithValues is SetSecret for the plaintext of a file.
func WithValues(plain []byte, secret *tree.Object, values map[string][]byte) ([]byte, error) {
	return applyTo(secret, plain, func(plain []byte, doc yamledit.Selector) (_ []byte, err error) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if plain, err = setValue(plain, doc, secret, key, values[key]); err != nil {
				return nil, err
			}
		}
		return plain, nil
	})
}

// setValue writes to the field that the file already uses, if the value suits it.
func setValue(plain []byte, doc yamledit.Selector, secret *tree.Object, key string, value []byte) ([]byte, error) {
	texts, _ := secret.Object[textField].(map[string]any)
	encoded, _ := secret.Object[encodedField].(map[string]any)
	field, other, text := encodedField, textField, base64.StdEncoding.EncodeToString(value)
	if isPlainText(value) && (texts[key] != nil || encoded[key] == nil && (texts != nil || encoded == nil)) {
		field, other, text = textField, encodedField, string(value)
	}
	plain, err := yamledit.Delete(plain, doc, []string{other, key})
	switch {
	case err != nil:
		return nil, err
	case value == nil:
		return yamledit.Delete(plain, doc, []string{field, key})
	}
	return yamledit.Set(plain, doc, []string{field, key}, text)
}

// isPlainText is false for what might not reach the cluster unchanged as text.
// Flux substitutes variables after it decrypts, but finds none in base64.
func isPlainText(value []byte) bool {
	return utf8.Valid(value) && !bytes.HasPrefix(value, []byte("ENC[")) && bytes.Equal(value, bytes.TrimLeft(value, " \n")) &&
		!bytes.ContainsFunc(value, func(r rune) bool { return r == '$' || r != '\n' && !unicode.IsPrint(r) })
}
