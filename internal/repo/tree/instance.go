package tree

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

type instanceSpec struct {
	Distribution struct{ Version string }
	Sync         *syncSpec
	Kustomize    struct{ Patches []kustomize.Patch }
}

func (i *Instance) spec() instanceSpec { return convert[instanceSpec](i.Object["spec"]) }

func (t *Tree) findInstance() *Instance {
	if plain := t.OfKind(flux.OperatorGroup, "FluxInstance"); len(plain) > 0 {
		return &Instance{Unstructured: plain[0].Unstructured, Source: plain[0]}
	}
	releases := t.Releases("flux-instance")
	if len(releases) == 0 {
		return nil
	}
	values, err := t.Values(releases[0].Object)
	return &Instance{Unstructured: instanceFromValues(values, releases[0].TargetNamespace), Source: releases[0].Object, Err: err}
}

// instanceFromValues makes the FluxInstance that the flux-instance chart does.
// It leaves out empty fields, and the labels that name the release.
func instanceFromValues(values map[string]any, namespace string) *unstructured.Unstructured {
	given, _ := values["instance"].(map[string]any)
	spec := MergeValues(chartDefaults(), given)
	maps.DeleteFunc(spec, func(field string, _ any) bool { return chartDefaults()[field] == nil })
	dropEmpty(spec)
	// The chart writes these blocks only when their main field is set.
	for block, field := range map[string]string{"sync": "url", "storage": "size", "sharding": "shards"} {
		if _, found, _ := unstructured.NestedFieldNoCopy(spec, block, field); !found {
			delete(spec, block)
		}
	}
	if version, found, _ := unstructured.NestedFieldNoCopy(spec, "distribution", "version"); found {
		_ = unstructured.SetNestedField(spec, fmt.Sprint(version), "distribution", "version") // The block is a map.
	}

	name, _ := values["fullnameOverride"].(string)
	metadata := map[string]any{
		"name": cmp.Or(name, "flux"), "namespace": namespace,
		"labels": values["commonLabels"], "annotations": values["commonAnnotations"],
	}
	dropEmpty(metadata)
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": flux.OperatorGroup + "/v1", "kind": "FluxInstance", "metadata": metadata, "spec": spec,
	}}
}

// chartDefaults has every block of the spec that the chart writes.
func chartDefaults() map[string]any {
	type block = map[string]any
	return block{
		"distribution": block{
			"version": "2.x", "registry": "ghcr.io/fluxcd",
			"artifact": "oci://ghcr.io/controlplaneio-fluxcd/flux-operator-manifests:latest",
		},
		"components": []any{"source-controller", "kustomize-controller", "helm-controller", "notification-controller"},
		"cluster": block{
			"type": "kubernetes", "domain": "cluster.local", "networkPolicy": true,
			"multitenant": false, "tenantDefaultServiceAccount": "default",
		},
		"sync":           block{"kind": "GitRepository", "interval": "1m"},
		"sharding":       block{"key": "sharding.fluxcd.io/key"},
		"storage":        block{},
		"commonMetadata": block{},
		"kustomize":      block{},
	}
}

// dropEmpty removes nulls, empty texts and empty collections. Labels and
// annotations may be empty texts.
func dropEmpty(fields map[string]any) {
	maps.DeleteFunc(fields, func(name string, value any) bool {
		switch value := value.(type) {
		case map[string]any:
			if name != "labels" && name != "annotations" {
				dropEmpty(value)
			}
			return len(value) == 0
		case []any:
			return len(value) == 0
		}
		return value == nil || value == ""
	})
}
