package draft

import (
	"errors"
	"io/fs"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/kio"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// RecipientChooser says who is to open the file of a Secret that gets a new
// value, given those who open it now.
type RecipientChooser func(secret *tree.Object, present []string) ([]string, error)

// ChooseRecipientsWith makes SetSecret ask choose. Until then a file keeps its recipients.
func (d *Draft) ChooseRecipientsWith(choose RecipientChooser) { d.chooseRecipients = choose }

// SetSecret changes values of a Secret in the sops file that defines it, as
// [secrets.Keyring.EditSecret] does. A nil value removes the key.
func (d *Draft) SetSecret(secret *tree.Object, keys secrets.Keyring, values map[string][]byte) error {
	for key := range values {
		d.intendField(secret, "data", key)
		d.intendField(secret, "stringData", key)
	}
	return d.edit(secret.File, func(data []byte) (_ []byte, err error) {
		format, envelope, encrypted := secrets.Identify(data)
		if !encrypted {
			return nil, errors.New("a generator or a patch makes the Secret, from other files")
		}
		change := secrets.SecretEdit{Namespace: secret.GetNamespace(), Name: secret.GetName(), Values: values}
		if d.chooseRecipients != nil {
			if change.Recipients, err = d.chooseRecipients(secret, envelope.Recipients); err != nil {
				return nil, err
			}
		}
		return keys.EditSecret(data, format, change)
	})
}

// RemoveSecret takes a Secret out of the file that defines it. If that has
// nothing else, it is withdrawn.
func (d *Draft) RemoveSecret(secret *tree.Object, keys secrets.Keyring) error {
	if slices.ContainsFunc(d.Tree().Objects(), func(o *tree.Object) bool {
		return o.File == secret.File && o.Line == secret.Line && o.Ref() != secret.Ref()
	}) {
		return cannotEdit(secret.File, errors.New("an overlay makes another Secret from it too"))
	}
	data, _ := fs.ReadFile(d.FS(), secret.File) // The tree was rendered from it.
	if documents, err := kio.FromBytes(textfile.Clean(data)); err == nil && len(documents) == 1 {
		return d.Withdraw(secret.File)
	}
	d.removed = append(slices.Clip(d.removed), secret.Ref())
	return d.edit(secret.File, func(data []byte) ([]byte, error) {
		format, _, encrypted := secrets.Identify(data)
		if !encrypted {
			return nil, errors.New("it has other objects too, and is not encrypted")
		}
		return keys.EditSecret(data, format, secrets.SecretEdit{Namespace: secret.GetNamespace(), Name: secret.GetName(), Remove: true})
	})
}

// Encrypt encrypts a file of Secrets that is in the clear. It is meant to change no object.
func (d *Draft) Encrypt(name string, rule secrets.Rule) error {
	return d.edit(name, func(plain []byte) ([]byte, error) { return secrets.EncryptSecret(plain, rule) })
}
