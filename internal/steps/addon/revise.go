package addon

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Revise makes in git the change between two renderings of some files of a
// Kustomization, and no other, so that a person's edits and comments stay.
func (e Editor) Revise(owner *tree.Kustomization, before, after []manifests.File) error {
	var errs []error
	for _, file := range after {
		i := slices.IndexFunc(before, func(old manifests.File) bool { return old.Path == file.Path })
		switch {
		case i < 0:
			errs = append(errs, e.addFile(owner, file))
		case !bytes.Equal(before[i].Content, file.Content):
			errs = append(errs, e.reviseFile(before[i], file))
		}
	}
	for _, old := range before {
		if !slices.ContainsFunc(after, func(file manifests.File) bool { return old.Path == file.Path }) {
			errs = append(errs, e.withdraw(e.Tree().Counterpart(ObjectsIn(old)[0])))
		}
	}
	return errors.Join(errs...)
}

func (e Editor) addFile(owner *tree.Kustomization, file manifests.File) error {
	file.Path = path.Join(owner.Path, file.Path)
	if err := RefuseRedefinition(e.Tree(), file); err != nil {
		return err
	}
	return errors.Join(e.CreateFile(file), e.Draft.Include(file.Path))
}

// withdraw deletes the file of an object, unless more would go with it.
func (e Editor) withdraw(object *tree.Object) error {
	if object == nil {
		return nil
	}
	content, err := fs.ReadFile(e.Files(), object.File)
	if err != nil {
		return err
	}
	if object.Generator != nil || len(ObjectsIn(manifests.File{Content: content})) != 1 {
		return report.Errorf(report.Refused, "%s defines more than %s", object.File, object.Ref()).WithHint("take that object out by hand")
	}
	return e.Draft.Withdraw(object.File)
}

func (e Editor) reviseFile(before, after manifests.File) error {
	var errs []error
	from, to := ObjectsIn(before), ObjectsIn(after)
	for i := range min(len(from), len(to)) {
		switch object := e.Tree().Counterpart(from[i]); {
		case object == nil: // Someone has removed it, and git wins.
		case object.GetKind() == flux.Secret:
			errs = append(errs, e.reviseSecret(object, from[i], to[i]))
		default:
			for _, change := range Changes(from[i].Object, to[i].Object) {
				errs = append(errs, e.reviseField(object, change))
			}
		}
	}
	return errors.Join(errs...)
}

func (e Editor) reviseSecret(secret *tree.Object, from, to *unstructured.Unstructured) error {
	if !secret.Encrypted {
		return report.Errorf(report.Refused, "%s is not encrypted, so it cannot take a secret", secret.File).WithHint("encrypt it with sops, or delete it")
	}
	values := nested.Bytes(to)
	for key := range nested.Data(from) {
		if _, kept := values[key]; !kept {
			values[key] = nil
		}
	}
	return e.Draft.SetSecret(secret, e.Keys, values)
}

func (e Editor) reviseField(object *tree.Object, change Change) error {
	present, field, found := Locate(object.Object, change.Field)
	switch {
	case found && reflect.DeepEqual(present, change.To):
		return nil
	case !found || len(Changes(present, change.From)) > 0:
		e.Warn(object.File+": "+strings.Join(change.Field, ".")+" stays as it was edited by hand", "see that it suits the new options")
		return nil
	case change.To == nil:
		return e.Draft.Unset(object, field)
	}
	return e.Draft.Set(object, field, change.To)
}
