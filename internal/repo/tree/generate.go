package tree

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"
)

// recipe is the part of a Kustomization's spec that the build depends on.
type recipe struct {
	Path                    string
	TargetNamespace         string
	NamePrefix, NameSuffix  string
	Patches                 []kustomize.Patch
	Images                  []kustomize.Image
	Components              []string
	IgnoreMissingComponents bool
	BuildMetadata           []kustomizev1.BuildMetadataOption
}

func recipeOf(k *Kustomization) recipe {
	return recipe{
		Path: k.Path, TargetNamespace: k.Spec.TargetNamespace,
		NamePrefix: k.Spec.NamePrefix, NameSuffix: k.Spec.NameSuffix,
		Patches: k.Spec.Patches, Images: k.Spec.Images, BuildMetadata: k.Spec.BuildMetadata,
		Components: k.Spec.Components, IgnoreMissingComponents: k.Spec.IgnoreMissingComponents,
	}
}

// generate makes the kustomization.yaml that kustomize-controller writes at
// spec.path: the one in git, or else a list of all manifests, with the spec's
// changes added.
func (l *loader) generate(r recipe) (*layer, *fault) {
	switch {
	case l.source.isFile(r.Path):
		return nil, faultf(BuildFailed, "the path %s is a file, not a folder", r.Path).inSpec("path")
	case !l.source.isDir(r.Path):
		return nil, l.source.missing(r.Path).inSpec("path")
	}

	top := &layer{dir: r.Path, origin: &origin{}}
	if len(l.kustomizationFiles(r.Path)) == 0 {
		l.scan(top, r.Path)
		if len(top.config.Resources) == 0 {
			top.config.Namespace = "_placeholder"
		}
	} else {
		// Unlike kustomize, the controller lets unknown fields pass.
		lenient := func(config *types.Kustomization, data []byte) error { return yaml.Unmarshal(data, config) }
		if f := l.readLayer(top, lenient); f != nil {
			return nil, f
		}
		l.noteUnknownField(top)
		if len(top.config.Resources) == 0 {
			top.config.BuildMetadata = []string{types.OriginAnnotations}
		}
	}

	r.amend(&top.config)
	for i, component := range r.Components {
		switch {
		case isRemote(component) || path.IsAbs(component):
			return nil, faultf(BuildFailed, "a component must be a relative path").inSpec("components", strconv.Itoa(i))
		case !r.IgnoreMissingComponents || l.source.exists(path.Join(r.Path, component)):
			top.config.Components = append(top.config.Components, component)
		}
	}
	return top, nil
}

// scan lists every YAML file below dir. A folder with a kustomization.yaml
// speaks for itself.
func (l *loader) scan(top *layer, dir string) {
	for _, opaque := range l.source.opaque {
		if opaque == dir || path.Dir(opaque) == dir {
			l.leaveOut(l.source.missing(opaque).inSpec("path"))
		}
	}
	l.noteSkipped(dir)
	for _, name := range l.source.list(dir) {
		switch {
		case l.source.isDir(name) && len(l.kustomizationFiles(name)) == 0:
			l.scan(top, name)
		case l.source.isDir(name), isYAML(name):
			top.config.Resources = append(top.config.Resources, "./"+strings.TrimPrefix(name, top.dir+"/"))
		}
	}
}

func isYAML(name string) bool { return path.Ext(name) == ".yaml" || path.Ext(name) == ".yml" }

func (l *loader) kustomizationFiles(dir string) []string {
	var names []string
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if name = path.Join(dir, name); l.source.isFile(name) {
			names = append(names, name)
		}
	}
	return names
}

func (r recipe) amend(config *types.Kustomization) {
	config.Namespace = cmp.Or(r.TargetNamespace, config.Namespace)
	config.NamePrefix = cmp.Or(r.NamePrefix, config.NamePrefix)
	config.NameSuffix = cmp.Or(r.NameSuffix, config.NameSuffix)
	for _, patch := range r.Patches {
		config.Patches = append(config.Patches, types.Patch{Patch: patch.Patch, Target: selector(patch.Target)})
	}
	for _, image := range r.Images {
		i := slices.IndexFunc(config.Images, func(other types.Image) bool { return other.Name == image.Name })
		if i < 0 {
			i, config.Images = len(config.Images), append(config.Images, types.Image{Name: image.Name})
		}
		entry := &config.Images[i]
		entry.NewName = cmp.Or(image.NewName, entry.NewName)
		if image.NewTag != "" || image.Digest != "" {
			entry.NewTag, entry.Digest = image.NewTag, image.Digest
		}
	}
	if len(r.BuildMetadata) > 0 {
		config.BuildMetadata = nil
		for _, option := range r.BuildMetadata {
			config.BuildMetadata = append(config.BuildMetadata, string(option))
		}
	}
}

func selector(s *kustomize.Selector) *types.Selector {
	if s == nil {
		return nil
	}
	gvk := resid.Gvk{Group: s.Group, Version: s.Version, Kind: s.Kind}
	return &types.Selector{
		ResId:         resid.ResId{Gvk: gvk, Name: s.Name, Namespace: s.Namespace},
		LabelSelector: s.LabelSelector, AnnotationSelector: s.AnnotationSelector,
	}
}
