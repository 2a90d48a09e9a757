package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	yaml "go.yaml.in/yaml/v3"
)

// Instance is the FluxInstance named flux.
type Instance struct {
	Namespace   string
	Labels      map[string]string
	Annotations map[string]string
	Spec        InstanceSpec
}

// Render writes the FluxInstance, protected from pruning: without it, the
// operator would uninstall Flux.
func (i Instance) Render() ([]byte, error) {
	annotations := map[string]string{
		pruneAnnotation: "disabled",
		// A Raspberry Pi can take longer than the default to pull the images.
		"fluxcd.controlplane.io/reconcileTimeout": "15m",
	}
	maps.Copy(annotations, i.Annotations)

	var spec yaml.Node
	if err := spec.Encode(i.Spec); err != nil {
		return nil, err
	}
	if i.Spec.Distribution.Version != "" {
		// The version is the first field of the first field.
		spec.Content[1].Content[0].HeadComment = "renovate: datasource=github-releases depName=fluxcd/flux2"
	}
	return render("flux-system/flux-instance.yaml", struct {
		Namespace           string
		Labels, Annotations map[string]string
		Spec                *yaml.Node
	}{cmp.Or(i.Namespace, DefaultNamespace), i.Labels, annotations, &spec})
}

// RenderSource writes the GitRepository that the sync stands for.
func (s Sync) RenderSource(namespace string) ([]byte, error) {
	return render("flux-system/source.yaml", struct {
		Sync
		Namespace string
	}{s, namespace})
}

// DefaultComponents are the controllers of a Flux that names none.
func DefaultComponents() []string {
	return []string{"source-controller", "kustomize-controller", "helm-controller", "notification-controller"}
}

// AllComponents are the controllers that a FluxInstance can name.
func AllComponents() []string {
	return slices.Concat(DefaultComponents(), []string{"image-reflector-controller", "image-automation-controller", "source-watcher"})
}

// DecryptionPatch makes the root Kustomization decrypt with the named Secret.
func DecryptionPatch(secret string) Patch {
	return rootPatch(fmt.Sprintf(`# Decrypt sops files with the cluster's age key.
- op: add
  path: /spec/decryption
  value:
    provider: sops
    secretRef:
      name: %s
`, secret))
}

// OrphanPatch stops the root Kustomization from taking the cluster with it.
func OrphanPatch() Patch {
	return rootPatch(`# Keep the workloads if the sync is ever removed.
- op: add
  path: /spec/deletionPolicy
  value: Orphan
`)
}

func rootPatch(operations string) Patch {
	return Patch{Target: &PatchTarget{Kind: "Kustomization"}, Patch: operations}
}
