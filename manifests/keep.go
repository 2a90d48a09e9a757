package manifests

import (
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"
)

const pruneAnnotation = "kustomize.toolkit.fluxcd.io/prune"

// keepData is the entry of a Flux Kustomization's spec.patches that exempts from
// pruning what takes data with it. An object with its own annotation keeps that.
var keepData = Patch{
	Target: &PatchTarget{Version: "v1", Kind: "(Namespace|PersistentVolumeClaim|PersistentVolume)", AnnotationSelector: "!" + pruneAnnotation},
	Patch: `# Keep namespaces and volumes when they leave git.
apiVersion: v1
kind: Any
metadata:
  name: any
  annotations:
    ` + pruneAnnotation + `: disabled
`,
}

// KeepingData extends the patches of a FluxInstance, so that its root
// Kustomization prunes no Namespace, claim or volume.
func KeepingData(patches []Patch) ([]Patch, error) {
	if slices.ContainsFunc(patches, func(p Patch) bool { return strings.Contains(p.Patch, keepData.Target.Kind) }) {
		return patches, nil
	}
	// A JSON patch can append to a list or set it, but cannot tell which is due.
	added := operation{Op: "add", Path: "/spec/patches", Value: []Patch{keepData}}
	if slices.ContainsFunc(patches, givesRootPatches) {
		added = operation{Op: "add", Path: "/spec/patches/-", Value: keepData}
	}
	text, err := nested(0, []operation{added})
	return append(slices.Clone(patches), rootPatch(text+"\n")), err
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `yaml:"op"`
	Path  string `yaml:"path"`
	Value any    `yaml:"value"`
}

// givesRootPatches reports whether a patch of either form sets spec.patches,
// which of the operator's objects only the root Kustomization has.
func givesRootPatches(p Patch) bool {
	var operations []operation
	if yaml.Unmarshal([]byte(p.Patch), &operations) == nil {
		return slices.ContainsFunc(operations, func(o operation) bool { return o.Path == "/spec/patches" && o.Value != nil })
	}
	var merge struct{ Spec struct{ Patches []any } }
	return yaml.Unmarshal([]byte(p.Patch), &merge) == nil && merge.Spec.Patches != nil
}
