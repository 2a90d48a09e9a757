package classic

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// customization is a kustomization.yaml on the way to the gotk files.
type customization struct {
	types.Kustomization
	file    string
	patches []patch
}

// patch is an entry of a customization, and what it applies to.
type patch struct {
	types.Patch
	field string
	index int

	onControllers, onSync, onOthers bool
}

// readCustomizations goes from the gotk folder up to the cluster's, which is
// the order in which their patches apply.
func readCustomizations(fsys fs.FS, t *tree.Tree) ([]customization, error) {
	gotk := Objects(t)
	var all []customization
	for dir := t.Classic.Dir; ; dir = path.Dir(dir) {
		custom, err := readCustomization(fsys, dir)
		if err != nil {
			return nil, err
		}
		for i := range custom.patches {
			custom.patches[i].classify(t, gotk, dir)
		}
		if custom.file != "" {
			all = append(all, custom)
		}
		if dir == t.Path || dir == "." {
			return all, nil
		}
	}
}

func readCustomization(fsys fs.FS, dir string) (customization, error) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		custom := customization{file: path.Join(dir, name)}
		data, err := fs.ReadFile(fsys, custom.file)
		if err != nil {
			continue
		}
		if err = yaml.Unmarshal(data, &custom.Kustomization); err == nil {
			err = custom.readPatches(fsys)
		}
		if err != nil {
			return custom, report.Errorf(report.Refused, "cannot read the patches of %s: %w", custom.file, err).
				WithHint("run `pilotlight check` on the repository")
		}
		return custom, nil
	}
	return customization{}, nil
}

//nolint:staticcheck // Old repositories still use the deprecated fields.
func (c *customization) readPatches(fsys fs.FS) error {
	for i, entry := range c.PatchesStrategicMerge {
		one := types.Patch{Path: string(entry)}
		if strings.Contains(string(entry), "\n") {
			one = types.Patch{Patch: string(entry)}
		}
		c.patches = append(c.patches, patch{Patch: one, field: "patchesStrategicMerge", index: i})
	}
	for i, entry := range c.Patches {
		c.patches = append(c.patches, patch{Patch: entry, field: "patches", index: i})
	}
	for i, entry := range c.PatchesJson6902 {
		c.patches = append(c.patches, patch{Patch: entry, field: "patchesJson6902", index: i})
	}
	for i := range c.patches {
		if each := &c.patches[i]; each.Path != "" {
			each.Path = path.Join(path.Dir(c.file), each.Path)
			text, err := fs.ReadFile(fsys, each.Path)
			if err != nil {
				return fmt.Errorf("%s: %w", each.Path, err)
			}
			each.Patch.Patch = strings.TrimPrefix(strings.ReplaceAll(string(text), "\r\n", "\n"), "\ufeff")
		}
	}
	return nil
}

func (p *patch) classify(t *tree.Tree, gotk []*tree.Object, dir string) {
	selects := p.selector()
	for _, object := range t.Root.Objects {
		switch {
		case !selects(object):
		case object == t.Classic.GitRepository || object == t.Classic.Kustomization:
			p.onSync = true
		case slices.Contains(gotk, object):
			p.onControllers = true
		case dir != t.Classic.Dir || draft.Within(dir, object.File):
			p.onOthers = true
		}
	}
}

func (p *patch) selector() func(*tree.Object) bool {
	if p.Target == nil {
		// A strategic merge patch names its own objects.
		named, _ := decode([]byte(p.Patch.Patch))
		return func(object *tree.Object) bool {
			return slices.ContainsFunc(named, func(each unstructured.Unstructured) bool {
				return each.GetKind() == object.GetKind() && each.GetName() == object.GetName()
			})
		}
	}
	ids, idErr := types.NewSelectorRegex(p.Target)
	byLabel, labelErr := labels.Parse(p.Target.LabelSelector)
	byAnnotation, annotationErr := labels.Parse(p.Target.AnnotationSelector)
	return func(object *tree.Object) bool {
		kind := object.GroupVersionKind()
		return idErr == nil && labelErr == nil && annotationErr == nil &&
			ids.MatchGvk(resid.Gvk{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}) &&
			ids.MatchName(object.GetName()) && ids.MatchNamespace(object.GetNamespace()) &&
			byLabel.Matches(labels.Set(object.GetLabels())) && byAnnotation.Matches(labels.Set(object.GetAnnotations()))
	}
}

func (p *patch) forInstance() manifests.Patch {
	carried := manifests.Patch{Patch: p.Patch.Patch}
	if target := p.Target; target != nil {
		carried.Target = &manifests.PatchTarget{
			Group: target.Group, Version: target.Version, Kind: target.Kind,
			Namespace: target.Namespace, Name: target.Name,
			LabelSelector: target.LabelSelector, AnnotationSelector: target.AnnotationSelector,
		}
	}
	return carried
}

// describe adds what the customization does to the controllers.
func (c *customization) describe(spec *manifests.InstanceSpec) {
	for _, each := range c.patches {
		if each.onControllers {
			spec.Kustomize.Patches = append(spec.Kustomize.Patches, each.forInstance())
		}
	}
	common := &spec.CommonMetadata
	for _, entry := range c.Labels {
		common.Labels = merged(common.Labels, entry.Pairs)
	}
	common.Annotations = merged(common.Annotations, c.CommonAnnotations)
}

func merged(into, more map[string]string) map[string]string {
	if into == nil {
		return maps.Clone(more)
	}
	maps.Copy(into, more)
	return into
}

// Prepared returns the patches on the controllers that a folder holds ready for
// a `flux bootstrap` that has not been run yet.
func Prepared(fsys fs.FS, dir string) ([]manifests.Patch, error) {
	custom, err := readCustomization(fsys, dir)
	if !slices.Contains(custom.Resources, "gotk-components.yaml") {
		return nil, err
	}
	var patches []manifests.Patch
	for _, each := range custom.patches {
		if each.Target != nil && each.Target.Kind == "Deployment" {
			patches = append(patches, each.forInstance())
		}
	}
	return patches, err
}
