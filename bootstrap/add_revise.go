package bootstrap

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// revise makes in git the change between two renderings of some files of a
// Kustomization, and no other, so that a person's edits and comments stay.
func (u *up) revise(owner *tree.Kustomization, before, after []manifests.File) error {
	var errs []error
	for _, file := range after {
		i := slices.IndexFunc(before, func(old manifests.File) bool { return old.Path == file.Path })
		switch {
		case i < 0:
			errs = append(errs, u.addFile(owner, file))
		case !bytes.Equal(before[i].Content, file.Content):
			errs = append(errs, u.reviseFile(before[i], file))
		}
	}
	for _, old := range before {
		if !slices.ContainsFunc(after, func(file manifests.File) bool { return old.Path == file.Path }) {
			errs = append(errs, u.withdrawObject(u.inTree(objectsIn(old)[0])))
		}
	}
	return errors.Join(errs...)
}

func (u *up) inTree(object *unstructured.Unstructured) *tree.Object {
	return u.draft.Tree().Find(object.GroupVersionKind().Group, object.GetKind(), object.GetNamespace(), object.GetName())
}

func (u *up) addFile(owner *tree.Kustomization, file manifests.File) error {
	file.Path = path.Join(owner.Path, file.Path)
	if err := guardRedefinition(u.draft.Tree(), []manifests.File{file}); err != nil {
		return err
	}
	return errors.Join(u.createFile(file), u.draft.Include(file.Path))
}

// withdrawObject deletes the file of an object, unless more would go with it.
func (u *up) withdrawObject(object *tree.Object) error {
	if object == nil {
		return nil
	}
	content, err := fs.ReadFile(u.draft.FS(), object.File)
	if err != nil {
		return err
	}
	if object.Generator != nil || len(objectsIn(manifests.File{Content: content})) != 1 {
		return report.Errorf(report.Refused, "%s defines more than %s", object.File, object.Ref()).WithHint("take that object out by hand")
	}
	return u.draft.Withdraw(object.File)
}

func (u *up) reviseFile(before, after manifests.File) error {
	var errs []error
	from, to := objectsIn(before), objectsIn(after)
	for i := range min(len(from), len(to)) {
		switch object := u.inTree(from[i]); {
		case object == nil: // Someone has removed it, and git wins.
		case object.GetKind() == kindSecret:
			errs = append(errs, u.reviseSecret(object, from[i], to[i]))
		default:
			for _, change := range addon.Changes(from[i].Object, to[i].Object) {
				errs = append(errs, u.reviseField(object, change))
			}
		}
	}
	return errors.Join(errs...)
}

func (u *up) reviseSecret(secret *tree.Object, from, to *unstructured.Unstructured) error {
	if !secret.Encrypted {
		return report.Errorf(report.Refused, "%s is not encrypted, so it cannot take a secret", secret.File).WithHint("encrypt it with sops, or delete it")
	}
	values := bytesOf(to)
	for key := range valuesOf(from) {
		if _, kept := values[key]; !kept {
			values[key] = nil
		}
	}
	return u.draft.SetSecret(secret, u.keys, values)
}

func (u *up) reviseField(object *tree.Object, change addon.Change) error {
	present, field, found := addon.Locate(object.Object, change.Field)
	switch {
	case found && reflect.DeepEqual(present, change.To):
		return nil
	case !found || len(addon.Changes(present, change.From)) > 0:
		u.warn(object.File+": "+strings.Join(change.Field, ".")+" stays as it was edited by hand", "see that it suits the new options")
		return nil
	case change.To == nil:
		return u.draft.Unset(object, field)
	}
	return u.draft.Set(object, field, change.To)
}
