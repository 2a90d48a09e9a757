package bootstrap

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// addonPlace says where a new add-on goes, and how this cluster's Flux reads it.
func (u *up) addonPlace(name string) manifests.Addon {
	t := u.draft.Tree()
	place := manifests.Addon{
		Dir:         path.Join(cmp.Or(u.addonsDir, path.Join(u.path, "addons")), name),
		Namespace:   t.Root.Namespace,
		SourceKind:  t.Root.Spec.SourceRef.Kind,
		Source:      t.Root.Spec.SourceRef.Name,
		FluxVersion: fluxVersion(t),
	}
	if key, found := t.KeySecret(t.Root); found {
		place.KeySecret = key.Name
	}
	if isMultitenant(t) {
		place.ServiceAccount = "kustomize-controller"
	}
	return place
}

// writeAddon adds an add-on's folder to the draft, and makes Flux apply it. It
// refuses to define anything a second time.
func (u *up) writeAddon(name string, parts ...manifests.Part) error {
	place, before := u.addonPlace(name), u.draft.Tree()
	files, err := place.Assemble(name, parts...)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := u.createFile(file); err != nil {
			return err
		}
	}
	if err := u.draft.Include(place.Dir); err != nil {
		return err
	}
	return guardRedefinition(before, files)
}

// createFile adds a file to the draft, encrypted if its name ends in .sops.yaml.
func (u *up) createFile(file manifests.File) error {
	if strings.HasSuffix(file.Path, ".sops.yaml") {
		rule, err := u.ruleFor(file.Path)
		if err != nil {
			return err
		}
		if file.Content, err = secrets.EncryptSecret(file.Content, rule); err != nil {
			return err
		}
	}
	return u.draft.Create(file.Path, file.Content)
}

func guardRedefinition(t *tree.Tree, files []manifests.File) error {
	var errs []error
	for _, file := range files {
		for _, object := range objectsIn(file) {
			kind := object.GroupVersionKind()
			if present := t.Find(kind.Group, kind.Kind, object.GetNamespace(), object.GetName()); present != nil {
				errs = append(errs, report.Errorf(report.Refused, "%s already defines %s, which %s would define again", present.File, present.Ref(), file.Path).
					WithHint("keep using that one, or remove or rename it and run the command again"))
			}
		}
	}
	return errors.Join(errs...)
}

// addonParts finds an add-on's Kustomizations. It has none if it is not there.
func addonParts(t *tree.Tree, name string) []*tree.Kustomization {
	return slices.DeleteFunc(slices.Clone(t.Kustomizations), func(k *tree.Kustomization) bool {
		return k.Definition.GetLabels()[manifests.AddonLabel] != name
	})
}

// awaitAddon is the amendment that waits until the add-ons are ready.
func (u *up) awaitAddon(names ...string) amendment {
	var made amendment
	for _, name := range names {
		for _, part := range addonParts(u.draft.Tree(), name) {
			made.awaited = append(made.awaited, part.Ref)
		}
	}
	return made
}

// objectsIn reads a file that pilotlight has rendered, and so knows to parse.
func objectsIn(file manifests.File) []*unstructured.Unstructured {
	objects, _ := utils.ReadObjects(bytes.NewReader(file.Content))
	return objects
}
