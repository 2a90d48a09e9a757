package bootstrap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

func definesFlux(t *tree.Tree) bool { return t.Instance != nil || t.Classic != nil }

// fluxDir is the folder of the operator's and the instance's files.
func (u *up) fluxDir() string { return path.Join(u.path, manifests.DefaultNamespace) }

// defineInstance adds a FluxInstance to a tree that defines no Flux. A Flux
// that the cluster already runs is written down as it is.
func (u *up) defineInstance(ctx context.Context) error {
	if definesFlux(u.draft.Tree()) {
		return nil
	}
	if err := u.guardHiddenDefinition(instanceMention); err != nil {
		return err
	}
	instance := u.instance
	instance.Namespace = u.live.namespace
	base, err := u.presentSpec()
	if err != nil {
		return err
	}
	if err := u.adoptSync(&base); err != nil {
		return err
	}
	if instance.Spec, err = overlay(base, u.instance.Spec); err != nil {
		return err
	}
	spec := &instance.Spec
	spec.Components = union(spec.Components, essentialComponents, u.opts.Flux.ComponentsExtra, componentsFor(u.draft.Tree()))
	withMirrorVariant(spec)

	if err := u.completeSync(ctx, &spec.Sync); err != nil {
		return err
	}
	prepared, err := gotk.Prepared(u.draft.FS(), u.fluxDir())
	if err != nil {
		return err
	}
	spec.Kustomize.Patches = slices.Concat(prepared, base.Kustomize.Patches, missingPatches(base, u.instance.Spec))
	if !patchesRoot(*spec, "decryption") {
		spec.Kustomize.Patches = append(spec.Kustomize.Patches, manifests.DecryptionPatch(manifests.DefaultKeySecret))
	}
	u.draft.Because("Bring " + u.path + " under the Flux Operator")
	return u.writeInstance(instance)
}

// presentSpec is what the options are laid over: the cluster's Flux, or else
// the defaults.
func (u *up) presentSpec() (manifests.InstanceSpec, error) {
	if u.live.instance != nil {
		spec, err := specOf(u.live.instance)
		if err != nil {
			return spec, report.Errorf(report.Refused, "cannot write down the cluster's FluxInstance: %w", err).
				WithHint("commit it by hand under %s", u.fluxDir())
		}
		// A range would give another Flux on the day of the rebuild.
		spec.Distribution.Version = cmp.Or(u.live.version(), spec.Distribution.Version)
		if len(spec.Components) == 0 {
			spec.Components = manifests.DefaultComponents()
		}
		return spec, nil
	}
	installed := slices.DeleteFunc(manifests.AllComponents(), func(name string) bool { return u.live.deployments[name] == nil })
	version := versions.FluxFor(cmp.Or(u.operatorChart.Version, u.installedOperatorVersion(), versions.Operator))
	return manifests.InstanceSpec{
		Distribution: manifests.Distribution{Version: cmp.Or(u.live.version(), version), Registry: defaultRegistry},
		Components:   union(manifests.DefaultComponents(), installed),
		Cluster:      manifests.Cluster{Type: "kubernetes", Size: "small"},
	}, nil
}

// adoptSync keeps every setting of a root that was made by hand, since the
// operator will replace what it is not told. It also looks over all the patches
// that the cluster brings to the commit.
func (u *up) adoptSync(spec *manifests.InstanceSpec) error {
	if spec.Sync.URL == "" && u.live.root != nil && u.live.source != nil {
		settings := func(live *unstructured.Unstructured) *unstructured.Unstructured {
			object := newObject(live.GetAPIVersion(), kube.RefOf(live))
			object.Object["spec"] = live.Object["spec"]
			return object
		}
		if err := gotk.DescribeSync(spec, settings(u.live.source), settings(u.live.root)); err != nil {
			return err
		}
	}
	var patches []any
	for _, patch := range spec.Kustomize.Patches {
		patches = append(patches, contentOf(patch))
	}
	return u.guardPlaintext("the patches of the cluster's Flux", patches)
}

func specOf(instance *unstructured.Unstructured) (manifests.InstanceSpec, error) {
	data, err := json.Marshal(instance.Object["spec"])
	if err != nil {
		return manifests.InstanceSpec{}, err
	}
	return manifests.ParseInstanceSpec(data)
}

// overlay replaces the fields of base that over sets.
func overlay(base, over manifests.InstanceSpec) (manifests.InstanceSpec, error) {
	var node yaml.Node
	if err := node.Encode(over); err != nil {
		return base, err
	}
	err := node.Decode(&base)
	return base, err
}

// withMirrorVariant says which images a mirror holds; the operator refuses to guess.
func withMirrorVariant(spec *manifests.InstanceSpec) {
	if needsVariant(spec.Distribution.Registry) {
		spec.Distribution.Variant = cmp.Or(spec.Distribution.Variant, mirrorVariant)
	}
}

const mirrorVariant = "upstream-alpine"

func needsVariant(registry string) bool {
	return registry != defaultRegistry && !strings.HasPrefix(registry, "ghcr.io/controlplaneio-fluxcd/")
}

// componentsFor lists the optional controllers without which a tree cannot apply.
func componentsFor(t *tree.Tree) []string {
	var needed []string
	for _, use := range []struct{ group, kind, component string }{
		{"image.toolkit.fluxcd.io", "ImageRepository", "image-reflector-controller"},
		{"image.toolkit.fluxcd.io", "ImageUpdateAutomation", "image-automation-controller"},
		{tree.ArtifactGroup, "ArtifactGenerator", "source-watcher"},
	} {
		if len(t.OfKind(use.group, use.kind)) > 0 {
			needed = append(needed, use.component)
		}
	}
	return needed
}

// completeSync points sync at this repository. An address that is already there
// stays, since Flux may read by SSH what pilotlight cloned by HTTPS.
func (u *up) completeSync(ctx context.Context, sync *manifests.Sync) error {
	address := u.syncURL(sync.URL)
	sync.Kind, sync.URL, sync.Path = kindGitRepository, address.String(), syncPath(u.path)
	sync.Ref = cmp.Or(sync.Ref, "refs/heads/"+u.repo.Branch())
	if u.target.fluxAuth.App != nil {
		sync.Provider = providerGitHub
	}
	if sync.PullSecret != "" {
		return nil
	}
	needed, err := u.needsSecret(ctx, address)
	if needed {
		sync.PullSecret = manifests.DefaultNamespace
	} else if sync.Provider == providerGitHub {
		sync.Provider = ""
	}
	return err
}

// syncPath starts with "./", so that YAML never reads it as anything but text.
func syncPath(folder string) string {
	if folder == "." {
		return "./"
	}
	return "./" + folder
}

// patchesRoot reports whether a patch already sets a field of the root Kustomization.
func patchesRoot(spec manifests.InstanceSpec, field string) bool {
	return slices.ContainsFunc(spec.Kustomize.Patches, func(p manifests.Patch) bool {
		return (p.Target == nil || p.Target.Kind != kindDeployment) && strings.Contains(p.Patch, field)
	})
}

func (u *up) writeInstance(instance manifests.Instance) error {
	spec := &instance.Spec
	if !patchesRoot(*spec, "deletionPolicy") && !versions.FluxBefore(spec.Distribution.Version, "2.5.0") {
		spec.Kustomize.Patches = append(spec.Kustomize.Patches, manifests.OrphanPatch())
	}
	var err error
	if spec.Kustomize.Patches, err = manifests.KeepingData(spec.Kustomize.Patches); err != nil {
		return err
	}
	content, err := instance.Render()
	if err != nil {
		return err
	}
	return u.addFluxFile("flux-instance.yaml", content)
}

// addFluxFile creates a file in fluxDir, and makes Flux apply it.
func (u *up) addFluxFile(name string, content []byte) error {
	dir := u.fluxDir()
	var errs []error
	// In a folder that has files, a new kustomization.yaml would hide them.
	if !u.draft.Exists(dir) {
		errs = append(errs,
			u.draft.Create(path.Join(dir, "kustomization.yaml"), []byte(manifests.EmptyKustomization)))
	}
	if _, listed := u.draft.KustomizationIn(dir); listed {
		errs = append(errs, u.draft.Include(dir))
	}
	file := path.Join(dir, name)
	return errors.Join(append(errs, u.draft.Create(file, content), u.draft.Include(file))...)
}

var (
	instanceMention = regexp.MustCompile(`(?m)^kind: FluxInstance|chart: ["']?flux-instance|charts/flux-instance|^# Flux Version`)
	operatorMention = regexp.MustCompile(`(?m)(chart: ["']?|charts/)flux-operator["']?\s*$`)
	netBirdMention  = regexp.MustCompile(`(chart: ["']?|charts/)(netbird|kubernetes)-operator`)
)

// guardHiddenDefinition refuses to define what a Kustomization that does not
// build seems to define already: once it was mended, there would be two.
func (u *up) guardHiddenDefinition(mention *regexp.Regexp) error {
	for _, broken := range u.draft.Before().Kustomizations {
		if broken.External || len(broken.Objects) > 0 || len(broken.Problems) == 0 {
			continue
		}
		for file, data := range yamlFiles(u.repo.FS(), broken.Path) {
			if mention.Match(data) {
				problem := broken.Problems[0]
				return report.Errorf(report.Refused, "%s seems to define what pilotlight would add, but %s does not build", file, broken.Ref).
					WithDetails(problem.File + ": " + problem.Message).
					WithHint("mend that first; `pilotlight check` lists every fault")
			}
		}
	}
	return nil
}

// yamlFiles yields the YAML files under dir. Those that cannot be read are left out.
func yamlFiles(fsys fs.FS, dir string) func(func(string, []byte) bool) {
	return func(yield func(string, []byte) bool) {
		_ = fs.WalkDir(fsys, dir, func(name string, entry fs.DirEntry, _ error) error {
			if extension := path.Ext(name); entry != nil && entry.Type().IsRegular() && (extension == ".yaml" || extension == ".yml") {
				if data, err := fs.ReadFile(fsys, name); err == nil && !yield(name, data) {
					return fs.SkipAll
				}
			}
			return nil
		})
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
