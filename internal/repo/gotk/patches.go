package gotk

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
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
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

	// onControllers are the objects of gotk-components.yaml that it applies to.
	onControllers    []*tree.Object
	onSync, onOthers bool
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
			each.Patch.Patch = string(textfile.Clean(text))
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
			p.onControllers = append(p.onControllers, object)
		case dir != t.Classic.Dir || tree.Within(dir, object.File):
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

// forInstance rewrites a patch for the operator. That applies patches before it
// gives the objects their namespace, labels and annotations, so a patch that
// relies on any of those gets a target that names its objects.
func (p *patch) forInstance() ([]manifests.Patch, error) {
	target := p.Target
	if target == nil {
		return p.byDocument()
	}
	if target.Namespace+target.LabelSelector+target.AnnotationSelector == "" || len(p.onControllers) == 0 {
		same := manifests.PatchTarget{Group: target.Group, Version: target.Version, Kind: target.Kind, Name: target.Name}
		return []manifests.Patch{{Target: &same, Patch: p.Patch.Patch}}, nil
	}
	names := map[string][]string{}
	for _, object := range p.onControllers {
		names[object.GetKind()] = append(names[object.GetKind()], object.GetName())
	}
	var carried []manifests.Patch
	for _, kind := range slices.Sorted(maps.Keys(names)) {
		named := manifests.PatchTarget{Kind: kind, Name: "(" + strings.Join(names[kind], "|") + ")"}
		carried = append(carried, manifests.Patch{Target: &named, Patch: p.Patch.Patch})
	}
	return carried, nil
}

// byDocument gives each document of a strategic merge patch its own target.
func (p *patch) byDocument() ([]manifests.Patch, error) {
	documents, err := kio.FromBytes([]byte(p.Patch.Patch))
	if err != nil {
		return nil, err
	}
	var carried []manifests.Patch
	for _, document := range documents {
		target := manifests.PatchTarget{Kind: document.GetKind(), Name: document.GetName()}
		if !slices.ContainsFunc(p.onControllers, func(o *tree.Object) bool { return o.GetKind() == target.Kind && o.GetName() == target.Name }) {
			continue
		}
		text, err := document.String()
		if err != nil {
			return nil, err
		}
		carried = append(carried, manifests.Patch{Target: &target, Patch: text})
	}
	return carried, nil
}

// describe adds what the customization does to the controllers.
func (c *customization) describe(spec *manifests.InstanceSpec) error {
	patches, err := c.patchesForInstance(func(p patch) bool { return len(p.onControllers) > 0 })
	spec.Kustomize.Patches = append(spec.Kustomize.Patches, patches...)
	common := &spec.CommonMetadata
	for _, entry := range c.Labels {
		common.Labels = merged(common.Labels, entry.Pairs)
	}
	common.Annotations = merged(common.Annotations, c.CommonAnnotations)
	return err
}

func (c *customization) patchesForInstance(wanted func(patch) bool) ([]manifests.Patch, error) {
	var all []manifests.Patch
	for _, each := range c.patches {
		if !wanted(each) {
			continue
		}
		carried, err := each.forInstance()
		if err != nil {
			return nil, fmt.Errorf("reading a patch of %s: %w", c.file, err)
		}
		all = append(all, carried...)
	}
	return all, nil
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
	if err != nil || !slices.Contains(custom.Resources, "gotk-components.yaml") {
		return nil, err
	}
	return custom.patchesForInstance(func(p patch) bool { return p.Target != nil && p.Target.Kind == "Deployment" })
}
