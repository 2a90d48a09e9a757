package draft

import (
	"path"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
)

// Unset removes one field of an object, in the file that defines it.
func (d *Draft) Unset(object *tree.Object, field []string) error {
	return d.editObject(object, field, func(data []byte, doc yamledit.Selector) ([]byte, error) {
		return yamledit.Delete(data, doc, field)
	})
}

// Withdraw deletes a file, and takes it out of the nearest kustomization.yaml above it.
func (d *Draft) Withdraw(name string) error {
	d.Delete(name)
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		if file, found := d.KustomizationIn(dir); found {
			return d.edit(file, func(data []byte) ([]byte, error) {
				return yamledit.RemoveItem(data, yamledit.Selector{}, []string{"resources"}, func(item any) bool {
					entry, _ := item.(string)
					return path.Join(dir, entry) == name
				})
			})
		}
		if dir == "." {
			return nil
		}
	}
}
