package gotk

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"

	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
)

// Remove deletes the gotk files, the patches that concern only them, and every
// reference to either. All else in their folder stays.
func Remove(d *draft.Draft) error {
	customs, err := readCustomizations(d.FS(), d.Before())
	if err != nil {
		return err
	}
	gotk := files(d.Before())
	if err := keepAdditions(d, gotk); err != nil {
		return err
	}
	for _, file := range gotk {
		d.Delete(file)
	}
	for _, custom := range customs {
		obsolete := slices.DeleteFunc(slices.Clone(custom.patches), func(p patch) bool {
			return p.onOthers || len(p.onControllers) == 0 && !p.onSync
		})
		if err := d.Edit(custom.file, func(data []byte) ([]byte, error) { return custom.without(data, gotk, obsolete) }); err != nil {
			return err
		}
		for _, each := range obsolete {
			if each.Path != "" {
				d.Delete(each.Path)
			}
		}
	}
	return nil
}

// keepAdditions moves the objects that someone added to the gotk files into a
// file of their own, with their comments.
func keepAdditions(d *draft.Draft, gotk []string) error {
	var kept []byte
	for _, file := range gotk {
		data, err := fs.ReadFile(d.FS(), file)
		if err != nil {
			return err
		}
		documents := k8syaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
		for {
			document, err := documents.Read()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			// The tree has been built from these, so they parse.
			if objects, _ := decode(document); len(objects) == 1 && !isFluxs(d.Before(), &objects[0]) {
				kept = slices.Concat(kept, []byte("---\n"), bytes.TrimPrefix(document, []byte("---\n")))
			}
		}
	}
	if kept == nil {
		return nil
	}
	file := path.Join(d.Before().Classic.Dir, "additions.yaml")
	return errors.Join(d.Create(file, kept), d.Include(file))
}

func (c *customization) without(data []byte, files []string, patches []patch) (_ []byte, err error) {
	for i, resource := range slices.Backward(c.Resources) {
		if slices.Contains(files, path.Join(path.Dir(c.file), resource)) {
			if data, err = removeEntry(data, "resources", i); err != nil {
				return nil, err
			}
		}
	}
	for _, each := range slices.Backward(patches) {
		if data, err = removeEntry(data, each.field, each.index); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// removeEntry takes the field away with its last entry.
func removeEntry(data []byte, field string, index int) ([]byte, error) {
	var fields map[string]any
	if err := yaml.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	if entries, _ := fields[field].([]any); len(entries) == 1 {
		return yamledit.Delete(data, yamledit.Selector{}, []string{field})
	}
	return yamledit.Delete(data, yamledit.Selector{}, []string{field, strconv.Itoa(index)})
}
