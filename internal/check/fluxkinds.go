package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// fluxKinds gives each of Flux's kinds its controller, its current version,
// and the minor version of Flux 2 that brought that.
var fluxKinds = map[string]struct {
	controller, apiVersion string
	since                  uint64
}{
	"GitRepository":         {"source-controller", flux.SourceGroup + "/v1", 0},
	"HelmRepository":        {"source-controller", flux.SourceGroup + "/v1", 3},
	"HelmChart":             {"source-controller", flux.SourceGroup + "/v1", 3},
	"Bucket":                {"source-controller", flux.SourceGroup + "/v1", 4},
	"OCIRepository":         {"source-controller", flux.SourceGroup + "/v1", 6},
	"ExternalArtifact":      {"source-controller", flux.SourceGroup + "/v1", 7},
	"ArtifactGenerator":     {"source-watcher", flux.ArtifactGroup + "/v1beta1", 7},
	"Kustomization":         {"kustomize-controller", flux.KustomizeGroup + "/v1", 0},
	"HelmRelease":           {"helm-controller", flux.HelmGroup + "/v2", 3},
	"Alert":                 {"notification-controller", "notification.toolkit.fluxcd.io/v1beta3", 2},
	"Provider":              {"notification-controller", "notification.toolkit.fluxcd.io/v1beta3", 2},
	"Receiver":              {"notification-controller", "notification.toolkit.fluxcd.io/v1", 0},
	"ImagePolicy":           {"image-reflector-controller", "image.toolkit.fluxcd.io/v1", 7},
	"ImageRepository":       {"image-reflector-controller", "image.toolkit.fluxcd.io/v1", 7},
	"ImageUpdateAutomation": {"image-automation-controller", "image.toolkit.fluxcd.io/v1", 7},
}

// checkFluxKind holds a kind against the version and the components of Flux.
func (f *crdFinder) checkFluxKind(o *object, gvk schema.GroupVersionKind) {
	about, known := fluxKinds[gvk.Kind]
	if gvk.Group == flux.OperatorGroup {
		return
	}
	if slices.ContainsFunc(f.inGit[o.id.kind], func(definition *object) bool { return servesVersion(definition, gvk.Version) }) {
		return
	}
	switch certain := !newestFlux.before(f.flux); {
	case !known:
		reportUnserved(f.cluster, o, certain, "Flux has no such kind", "correct the kind; case counts")
	case o.GetAPIVersion() != about.apiVersion:
		reportUnserved(f.cluster, o, certain, "Flux has no such API", "write it as "+about.apiVersion)
	case f.flux.before(minor{2, about.since}):
		reportUnserved(f.cluster, o, true, fmt.Sprintf("that came with Flux 2.%d, and this cluster gets %s", about.since, f.flux), "upgrade Flux")
	case !slices.Contains(f.components, about.controller):
		reportUnserved(f.cluster, o, f.componentsPinned, "this cluster's Flux has no "+about.controller, "add "+about.controller+" to Flux's components")
	}
}

// fluxComponents are Flux's controllers, and whether git decides them.
func fluxComponents(c *cluster) (names []string, pinned bool) {
	if instance := c.tree.Instance; instance != nil {
		names, pinned = nested.Fields(instance.Object).Texts("spec", "components"), true
	} else if classic := c.tree.Classic; classic != nil {
		names, pinned = classic.Components, len(classic.Components) > 0
	}
	if !pinned && c.tree.Installer != nil {
		names = manifests.AllComponents()
	}
	if len(names) == 0 {
		names = manifests.DefaultComponents()
	}
	return names, pinned
}
