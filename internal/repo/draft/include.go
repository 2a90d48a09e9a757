package draft

import (
	"path"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
)

// Include makes Flux apply a new file or folder, by listing it in the nearest
// kustomization.yaml above it. Where Flux scans folders, there is nothing to do.
// Verify tells whether it worked.
func (d *Draft) Include(name string) error {
	d.intendPath(name)
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		if file, found := d.KustomizationIn(dir); found {
			return d.list(file, name)
		}
		if d.isApplied(dir) {
			return nil
		}
		if dir == "." {
			break
		}
	}
	// Nothing leads to the folder yet, so the cluster's own has to.
	for _, dir := range []string{d.before.Path, path.Join(d.before.Path, "flux-system")} {
		if file, found := d.KustomizationIn(dir); found {
			return d.list(file, name)
		}
	}
	return nil
}

// KustomizationIn finds a folder's kustomization file, by any of its names.
func (d *Draft) KustomizationIn(dir string) (string, bool) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if file := path.Join(dir, name); d.Exists(file) {
			return file, true
		}
	}
	return "", false
}

func (d *Draft) isApplied(dir string) bool {
	return slices.ContainsFunc(d.before.Kustomizations, func(k *tree.Kustomization) bool {
		return !k.External && k.Path == dir
	})
}

func (d *Draft) list(kustomization, name string) error {
	entry, err := filepath.Rel(path.Dir(kustomization), name)
	if err != nil {
		return err
	}
	entry = filepath.ToSlash(entry)
	return d.edit(kustomization, func(data []byte) ([]byte, error) {
		var listed struct {
			Resources []string `json:"resources"`
		}
		if err := yaml.Unmarshal(data, &listed); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(listed.Resources, func(resource string) bool { return path.Clean(resource) == entry }) {
			return data, nil
		}
		return yamledit.Append(data, yamledit.Selector{}, []string{"resources"}, entry)
	})
}
