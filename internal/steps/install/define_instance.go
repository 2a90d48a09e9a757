package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

var instanceMention = regexp.MustCompile(`(?m)^kind: FluxInstance|chart: ["']?flux-instance|charts/flux-instance|^# Flux Version`)

// DefineInstance adds a FluxInstance to a tree that defines no Flux. A Flux that
// the cluster already runs is written down as it is.
func (w Wanted) DefineInstance() pipeline.Step { return pipeline.Funcs{Edits: w.defineInstance} }

func (w Wanted) defineInstance(ctx context.Context, e pipeline.Editor) error {
	if !e.Tree().DefinesFlux() {
		if err := e.Draft.RefuseHidden(instanceMention); err != nil {
			return err
		}
	}
	// A sync that the cluster has must stay: without it, the operator deletes its root.
	liveSync := nested.Text(e.Live.Instance, "spec", "sync", "url") != ""
	if !liveSync {
		if err := addMissingSource(ctx, e); err != nil {
			return err
		}
	}
	if e.Tree().DefinesFlux() {
		return nil
	}
	if err := refuseRootlessInstaller(e.Snapshot); err != nil {
		return err
	}
	return w.addInstance(ctx, e, liveSync || !e.Tree().HasOwnRoot())
}

// addInstance leaves the sync out where git has a root of its own.
func (w Wanted) addInstance(ctx context.Context, e pipeline.Editor, withSync bool) error {
	instance := w.instance
	instance.Namespace = e.Live.Namespace
	if !withSync && e.Live.Instance == nil {
		instance.Namespace = e.Tree().Root.Namespace
	}
	base, err := w.presentSpec(e.Snapshot)
	if err != nil {
		return err
	}
	if withSync && base.Sync.URL == "" {
		if err := describeRoot(e.Snapshot, &base); err != nil {
			return err
		}
	}
	if err := refusePlaintextPatches(e.Snapshot, base); err != nil {
		return err
	}
	if instance.Spec, err = overlay(base, w.instance.Spec); err != nil {
		return err
	}
	spec := &instance.Spec
	spec.Components = sets.Union(spec.Components, essentialComponents, w.componentsExtra, componentsFor(e.Tree()))
	setMirrorVariant(spec)
	if !withSync {
		spec.Sync = manifests.Sync{}
	} else if err := pointAtRepository(ctx, e.Snapshot, &spec.Sync); err != nil {
		return err
	}
	prepared, err := gotk.Prepared(e.Files(), e.FluxFolder())
	if err != nil {
		return err
	}
	spec.Kustomize.Patches = slices.Concat(prepared, base.Kustomize.Patches, missingPatches(base, w.instance.Spec))
	if withSync && !patchesRoot(*spec, "decryption") {
		spec.Kustomize.Patches = append(spec.Kustomize.Patches, manifests.DecryptionPatch(manifests.DefaultKeySecret))
	}
	e.Draft.Because("Bring " + e.Path + " under the Flux Operator")
	return writeInstance(e, instance)
}

// presentSpec is what the options are laid over: the cluster's Flux, or else the defaults.
func (w Wanted) presentSpec(s *pipeline.Snapshot) (manifests.InstanceSpec, error) {
	if s.Live.Instance != nil {
		spec, err := specOf(s.Live.Instance)
		if err != nil {
			return spec, report.Errorf(report.Refused, "cannot write down the cluster's FluxInstance: %w", err).
				WithHint("commit it by hand under %s", s.FluxFolder())
		}
		// A range would give another Flux on the day of the rebuild.
		spec.Distribution.Version = cmp.Or(s.Live.Version(), spec.Distribution.Version)
		if len(spec.Components) == 0 {
			spec.Components = manifests.DefaultComponents()
		}
		return spec, nil
	}

	installed := sets.Where(manifests.AllComponents(), func(name string) bool { return s.Live.Deployments[name] != nil })
	version := versions.FluxFor(cmp.Or(w.operator.Version, s.Live.OperatorVersion(), versions.Operator))
	return manifests.InstanceSpec{
		Distribution: manifests.Distribution{Version: cmp.Or(s.Live.Version(), version), Registry: flux.DefaultRegistry},
		Components:   sets.Union(manifests.DefaultComponents(), installed),
		Cluster:      manifests.Cluster{Type: "kubernetes", Size: "small"},
	}, nil
}

// describeRoot copies every setting of a root that was made by hand to spec,
// since the operator will replace what it is not told.
func describeRoot(s *pipeline.Snapshot, spec *manifests.InstanceSpec) error {
	if s.Live.Root == nil || s.Live.Source == nil {
		return followOwnSource(s.Tree(), spec)
	}
	settings := func(present *unstructured.Unstructured) *unstructured.Unstructured {
		object := kube.Stub(present.GetAPIVersion(), kube.RefOf(present))
		object.Object["spec"] = present.Object["spec"]
		return object
	}
	return gotk.DescribeSync(spec, settings(s.Live.Source), settings(s.Live.Root))
}

// refusePlaintextPatches looks over all the patches that the cluster brings to the commit.
func refusePlaintextPatches(s *pipeline.Snapshot, spec manifests.InstanceSpec) error {
	var patches []any
	for _, patch := range spec.Kustomize.Patches {
		patches = append(patches, contentOf(patch))
	}
	return refusePlaintext(s, "the patches of the cluster's Flux", patches)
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

// setMirrorVariant says which images a mirror holds; the operator refuses to guess.
func setMirrorVariant(spec *manifests.InstanceSpec) {
	if registry := spec.Distribution.Registry; registry != flux.DefaultRegistry && !strings.HasPrefix(registry, "ghcr.io/controlplaneio-fluxcd/") {
		spec.Distribution.Variant = cmp.Or(spec.Distribution.Variant, "upstream-alpine")
	}
}

// componentsFor lists the optional controllers without which a tree cannot apply.
func componentsFor(t *tree.Tree) []string {
	var needed []string
	for _, use := range []struct{ group, kind, component string }{
		{flux.ImageGroup, "ImageRepository", "image-reflector-controller"},
		{flux.ImageGroup, "ImageUpdateAutomation", "image-automation-controller"},
		{flux.ArtifactGroup, "ArtifactGenerator", "source-watcher"},
	} {
		if len(t.OfKind(use.group, use.kind)) > 0 {
			needed = append(needed, use.component)
		}
	}
	return needed
}

// pointAtRepository keeps an address that is already there, since Flux may read
// by SSH what pilotlight cloned by HTTPS.
func pointAtRepository(ctx context.Context, s *pipeline.Snapshot, sync *manifests.Sync) error {
	address := s.SyncURL(sync.URL)
	sync.Kind, sync.URL, sync.Path = flux.GitRepository, address.String(), flux.SyncPath(s.Path)
	sync.Ref = cmp.Or(sync.Ref, "refs/heads/"+s.Git.Branch())
	if s.Target.Offer.Auth.App != nil {
		sync.Provider = flux.ProviderGitHub
	}
	if sync.PullSecret != "" {
		return nil
	}
	needed, err := s.NeedsSecret(ctx, address)
	if needed {
		sync.PullSecret = manifests.DefaultNamespace
	} else if sync.Provider == flux.ProviderGitHub {
		sync.Provider = ""
	}
	return err
}

// patchesRoot reports whether a patch already sets a field of the root Kustomization.
func patchesRoot(spec manifests.InstanceSpec, field string) bool {
	return slices.ContainsFunc(spec.Kustomize.Patches, func(p manifests.Patch) bool {
		return (p.Target == nil || p.Target.Kind != flux.Deployment) && strings.Contains(p.Patch, field)
	})
}

// CommitInstance writes down a Flux that was defined in another way so far.
func CommitInstance(e pipeline.Editor, instance manifests.Instance) error {
	instance.Spec.Components = sets.Union(instance.Spec.Components, essentialComponents)
	setMirrorVariant(&instance.Spec)
	return writeInstance(e, instance)
}

func writeInstance(e pipeline.Editor, instance manifests.Instance) error {
	if spec := &instance.Spec; spec.Sync.URL != "" {
		if !patchesRoot(*spec, "deletionPolicy") && !versions.FluxBefore(spec.Distribution.Version, "2.5.0") {
			spec.Kustomize.Patches = append(spec.Kustomize.Patches, manifests.OrphanPatch())
		}
		var err error
		if spec.Kustomize.Patches, err = manifests.KeepingData(spec.Kustomize.Patches); err != nil {
			return err
		}
	}
	content, err := instance.Render()
	if err != nil {
		return err
	}
	return addFluxFile(e, "flux-instance.yaml", content)
}

// addFluxFile creates a file in Flux's folder, and makes Flux apply it.
func addFluxFile(e pipeline.Editor, name string, content []byte) error {
	dir, d := e.FluxFolder(), e.Draft
	var errs []error
	// In a folder that has files, a new kustomization.yaml would hide them.
	if !d.Exists(dir) {
		errs = append(errs, d.Create(path.Join(dir, "kustomization.yaml"), []byte(manifests.EmptyKustomization)))
	}
	if _, listed := d.KustomizationIn(dir); listed {
		errs = append(errs, d.Include(dir))
	}
	file := path.Join(dir, name)
	return errors.Join(append(errs, d.Create(file, content), d.Include(file))...)
}
