package bundle

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Heading opens each file, and tells it from one that a person has added.
const Heading = "# From an install bundle. `pilotlight add --update` replaces this file.\n"

var notInAFileName = regexp.MustCompile(`[^a-z0-9.-]+`)

// Files writes one file an object. A Secret's is in the clear, and named
// *.sops.yaml: the caller encrypts it.
func Files(objects []*Object) ([]manifests.File, error) {
	uses := map[string]int{}
	for _, o := range objects {
		uses[stemOf(o)]++
	}
	var files []manifests.File
	for _, o := range objects {
		content, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, fmt.Errorf("cannot write %s as YAML", o)
		}
		name := stemOf(o)
		if uses[name] > 1 {
			sum := sha256.Sum256([]byte(o.GroupVersionKind().Group + " " + o.String()))
			name += fmt.Sprintf("-%x", sum[:4])
		}
		if o.GetAPIVersion() == "v1" && o.GetKind() == "Secret" && len(nested.Map(o.Object, "data"))+len(nested.Map(o.Object, "stringData")) > 0 {
			name += ".sops"
		}
		files = append(files, manifests.File{Path: name + ".yaml", Content: append([]byte(Heading), content...)})
	}
	return files, nil
}

func stemOf(o *Object) string {
	kind := strings.Replace(o.GetKind(), kindCRD, "crd", 1)
	stem := fmt.Sprintf("%.120s", notInAFileName.ReplaceAllString(strings.ToLower(kind+"-"+o.GetName()), "-"))
	return strings.ReplaceAll(stem, ".sops", "-sops")
}

// holdsData lists the kinds whose deletion takes the user's data with it.
var holdsData = []string{flux.CRD, flux.Namespace, "PersistentVolumeClaim", "PersistentVolume"}

// revision is what sets a bundle apart from the one in git.
type revision struct {
	added, changed []manifests.File
	removed        []string
}

// revise changes only the files that came from a bundle, so that a person's own
// files, patches and settings in sync.yaml stay.
func revise(e addon.Editor, name string, parts []manifests.Part) error {
	t := e.Tree()
	var r revision
	for _, part := range parts {
		owner := addon.Part(t, name, part.Name)
		if owner == nil {
			return report.Errorf(report.Refused, "the bundle needs a Kustomization %s, which the add-on %s does not have", part.Name, name).
				WithHint("add the new %s as an add-on of another name", part.Folder)
		}
		r.compare(e.Snapshot, owner, part.Files)
	}
	if differences := r.describe(); len(differences) > 0 && !e.Update {
		return report.Errorf(report.Refused, "the bundle and git disagree about the add-on %s", name).WithDetails(differences...).
			WithHint("add --update to commit the given bundle; with --dry-run, that shows the differences")
	}

	var errs []error
	for _, file := range r.removed {
		errs = append(errs, e.Draft.Withdraw(file))
	}
	for _, file := range r.changed {
		e.Draft.Delete(file.Path)
		errs = append(errs, e.CreateFile(file))
	}
	for _, file := range r.added {
		errs = append(errs, e.CreateFile(file), e.Draft.Include(file.Path))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// An object may move to a new file, as when a Secret gets its first value.
	return addon.RefuseRedefinition(t, slices.DeleteFunc(r.added, func(file manifests.File) bool {
		old := t.Counterpart(addon.ObjectsIn(file)[0])
		return old != nil && slices.Contains(r.removed, old.File)
	})...)
}

func (r *revision) compare(s *pipeline.Snapshot, owner *tree.Kustomization, files []manifests.File) {
	wanted := map[string]bool{}
	for _, file := range files {
		file.Path = path.Join(owner.Path, file.Path)
		wanted[file.Path] = true
		switch present := readDecrypted(s, file.Path); {
		case !bytes.Contains(present.Content, []byte(Heading)):
			r.added = append(r.added, file) // If the file is a person's, that is refused.
		case !reflect.DeepEqual(addon.ObjectsIn(present), addon.ObjectsIn(file)):
			r.changed = append(r.changed, file)
		}
	}
	for _, object := range owner.Objects {
		switch {
		case wanted[object.File] || !bytes.Contains(readDecrypted(s, object.File).Content, []byte(Heading)):
		case slices.Contains(holdsData, object.GetKind()):
			s.Warn("the bundle no longer has "+object.Ref().String()+", but it stays, since data would go with it",
				"to be rid of it, delete "+object.File+", and then the object with kubectl")
		default:
			r.removed = sets.Add(r.removed, object.File)
		}
	}
}

// readDecrypted gives an empty file for one that is missing or does not open.
func readDecrypted(s *pipeline.Snapshot, name string) manifests.File {
	content, _ := fs.ReadFile(s.Files(), name)
	if content != nil && strings.HasSuffix(name, ".sops.yaml") {
		content, _ = s.Keys.DecryptUnverified(content, secrets.YAML)
	}
	return manifests.File{Path: name, Content: content}
}

func (r *revision) describe() (lines []string) {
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
