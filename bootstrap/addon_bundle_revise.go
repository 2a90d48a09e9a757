package bootstrap

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/bundle"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// holdsData lists the kinds whose deletion takes the user's data with it.
var holdsData = []string{kindCRD, kindNamespace, "PersistentVolumeClaim", "PersistentVolume"}

// bundleRevision is what sets a bundle apart from the one in git.
type bundleRevision struct {
	added, changed []manifests.File
	removed        []string
}

// reviseBundle changes only the files that came from a bundle, so that a
// person's own files, patches and settings in sync.yaml stay.
func (u *up) reviseBundle(name string, parts []manifests.Part) error {
	t := u.draft.Tree()
	var r bundleRevision
	for _, part := range parts {
		owner := addonPart(t, name, part.Name)
		if owner == nil {
			return report.Errorf(report.Refused, "the bundle needs a Kustomization %s, which the add-on %s does not have", part.Name, name).
				WithHint("add the new %s as an add-on of another name", part.Folder)
		}
		u.compareBundlePart(&r, owner, part.Files)
	}
	if differences := r.describe(); len(differences) > 0 && !u.opts.Update {
		return report.Errorf(report.Refused, "the bundle and git disagree about the add-on %s", name).WithDetails(differences...).
			WithHint("add --update to commit the given bundle; with --dry-run, that shows the differences")
	}
	var errs []error
	for _, file := range r.removed {
		errs = append(errs, u.draft.Withdraw(file))
	}
	for _, file := range r.changed {
		u.draft.Delete(file.Path)
		errs = append(errs, u.createFile(file))
	}
	for _, file := range r.added {
		errs = append(errs, u.createFile(file), u.draft.Include(file.Path))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// An object may move to a new file, as when a Secret gets its first value.
	return guardRedefinition(t, slices.DeleteFunc(r.added, func(file manifests.File) bool {
		object := objectsIn(file)[0]
		old := t.Find(object.GroupVersionKind().Group, object.GetKind(), object.GetNamespace(), object.GetName())
		return old != nil && slices.Contains(r.removed, old.File)
	}))
}

func (u *up) compareBundlePart(r *bundleRevision, owner *tree.Kustomization, files []manifests.File) {
	wanted := map[string]bool{}
	for _, file := range files {
		file.Path = path.Join(owner.Path, file.Path)
		wanted[file.Path] = true
		switch present := u.readClear(file.Path); {
		case !bytes.Contains(present.Content, []byte(bundle.Heading)):
			r.added = append(r.added, file) // If the file is a person's, that is refused.
		case !reflect.DeepEqual(objectsIn(present), objectsIn(file)):
			r.changed = append(r.changed, file)
		}
	}
	for _, object := range owner.Objects {
		switch {
		case wanted[object.File] || !bytes.Contains(u.readClear(object.File).Content, []byte(bundle.Heading)):
		case slices.Contains(holdsData, object.GetKind()):
			u.warn("the bundle no longer has "+object.Ref().String()+", but it stays, since data would go with it", "to be rid of it, delete "+object.File+", and then the object with kubectl")
		default:
			r.removed = union(r.removed, []string{object.File})
		}
	}
}

// readClear reads a file of the draft, decrypted. One that is missing or does not open is empty.
func (u *up) readClear(name string) manifests.File {
	content, _ := fs.ReadFile(u.draft.FS(), name)
	if content != nil && strings.HasSuffix(name, ".sops.yaml") {
		content, _ = u.keys.DecryptUnverified(content, secrets.YAML)
	}
	return manifests.File{Path: name, Content: content}
}

func (r bundleRevision) describe() (lines []string) {
	for _, file := range r.added {
		lines = append(lines, "new:     "+file.Path)
	}
	for _, file := range r.changed {
		lines = append(lines, "changed: "+file.Path)
	}
	for _, file := range r.removed {
		lines = append(lines, "gone:    "+file)
	}
	return lines
}
