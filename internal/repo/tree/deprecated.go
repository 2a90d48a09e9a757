package tree

import (
	"path"
	"slices"
	"strconv"

	"sigs.k8s.io/kustomize/api/types"
)

// addModernized stages a layer without the deprecated fields, for which
// kustomize prints warnings. The old kinds of patch become built-in plugins.
// Those would run last, so they and the steps before them go into components,
// which run first and keep the order.
//
//nolint:staticcheck // The deprecated fields are the subject.
func (s *stage) addModernized(dir string, config types.Kustomization) error {
	if len(config.CommonLabels) > 0 {
		config.Labels = append(slices.Clip(config.Labels), types.Label{Pairs: config.CommonLabels, IncludeSelectors: true})
	}
	merges, operations := config.PatchesStrategicMerge, config.PatchesJson6902
	config.CommonLabels, config.PatchesStrategicMerge, config.PatchesJson6902 = nil, nil, nil

	var steps []types.Kustomization
	if len(merges) > 0 {
		var paths []string
		for _, entry := range merges {
			if isInline(string(entry)) {
				paths = append(paths, string(entry))
			} else {
				paths = append(paths, path.Join("..", string(entry)))
			}
		}
		steps = append(steps, types.Kustomization{Transformers: []string{
			builtin("PatchStrategicMergeTransformer", map[string]any{"paths": paths}),
		}})
	}
	if len(operations) > 0 {
		steps = append(steps, takeEarlySteps(&config))
		for _, patch := range fromBelow(operations) {
			steps = append(steps, types.Kustomization{Transformers: []string{
				builtin("PatchJson6902Transformer", map[string]any{"target": patch.Target, "path": patch.Path, "jsonOp": patch.Patch}),
			}})
		}
	}

	for i, step := range steps {
		name := ".kustomize-step-" + strconv.Itoa(i)
		step.Kind = types.ComponentKind
		config.Components = append(slices.Clip(config.Components), "./"+name)
		if err := s.addLayer(path.Join(dir, name), step); err != nil {
			return err
		}
	}
	return s.addLayer(dir, config)
}

// takeEarlySteps moves out what kustomize does before patchesJson6902.
func takeEarlySteps(config *types.Kustomization) types.Kustomization {
	early := types.Kustomization{
		Patches: fromBelow(config.Patches), Namespace: config.Namespace,
		NamePrefix: config.NamePrefix, NameSuffix: config.NameSuffix,
		Labels: config.Labels, CommonAnnotations: config.CommonAnnotations,
	}
	config.Patches, config.Labels, config.CommonAnnotations = nil, nil, nil
	config.Namespace, config.NamePrefix, config.NameSuffix = "", "", ""
	return early
}

// fromBelow returns patches with their paths as seen from a subfolder.
func fromBelow(patches []types.Patch) []types.Patch {
	patches = slices.Clone(patches)
	for i := range patches {
		if patches[i].Path != "" {
			patches[i].Path = path.Join("..", patches[i].Path)
		}
	}
	return patches
}

func builtin(kind string, config map[string]any) string {
	config["apiVersion"], config["kind"], config["metadata"] = "builtin", kind, map[string]string{"name": "step"}
	return keyOf(config)
}
