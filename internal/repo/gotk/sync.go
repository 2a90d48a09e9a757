package gotk

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// DescribeSync makes spec generate a GitRepository and a root Kustomization like
// the given ones. What spec.sync has no field for becomes a patch.
func DescribeSync(spec *manifests.InstanceSpec, source, root *unstructured.Unstructured) error {
	if source.GetName() != root.GetName() {
		return report.Errorf(report.Refused, "the root Kustomization is named %s and its source %s, but the operator gives both one name", root.GetName(), source.GetName()).
			WithHint("commit a FluxInstance without spec.sync, beside those two objects")
	}
	spec.Sync = manifests.Sync{
		Kind:       "GitRepository",
		Provider:   nested.Text(source, "spec", "provider"),
		URL:        nested.Text(source, "spec", "url"),
		Ref:        cmp.Or(nested.Text(source, "spec", "ref", "name"), "refs/heads/"+cmp.Or(nested.Text(source, "spec", "ref", "branch"), "master")),
		Path:       cmp.Or(nested.Text(root, "spec", "path"), "./"),
		Interval:   nested.Text(source, "spec", "interval"),
		PullSecret: nested.Text(source, "spec", "secretRef", "name"),
	}
	if root.GetName() != root.GetNamespace() {
		spec.Sync.Name = root.GetName()
	}

	described := []string{"provider", "url", "interval", "secretRef"}
	if nested.Text(source, "spec", "ref", "tag")+nested.Text(source, "spec", "ref", "semver")+nested.Text(source, "spec", "ref", "commit") == "" {
		described = append(described, "ref")
	}
	if err := addPatch(spec, manifests.PatchTarget{Kind: "GitRepository"}, extras(source, described, spec)); err != nil {
		return err
	}

	described = []string{"path", "sourceRef"}
	if nested.Bool(root.Object, "spec", "prune") {
		described = append(described, "prune")
	}
	if interval, _ := time.ParseDuration(nested.Text(root, "spec", "interval")); interval == 10*time.Minute {
		described = append(described, "interval")
	}
	return addPatch(spec, manifests.PatchTarget{Kind: "Kustomization"}, extras(root, described, spec))
}

// extras adds every field, label and annotation that spec does not give the object.
func extras(object *unstructured.Unstructured, described []string, spec *manifests.InstanceSpec) []operation {
	var edits []operation
	fields, _, _ := unstructured.NestedMap(object.Object, "spec")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		isDefault := name == "force" && fields[name] == false || name == "timeout" && fields[name] == "60s" && object.GetKind() == "GitRepository"
		if !slices.Contains(described, name) && !isDefault {
			edits = append(edits, add("/spec/"+name, fields[name]))
		}
	}
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	maps.DeleteFunc(labels, func(key, value string) bool { return spec.CommonMetadata.Labels[key] == value })
	maps.DeleteFunc(annotations, func(key, value string) bool {
		// The operator sets Flux's own, and must have the last word on pruning.
		return spec.CommonMetadata.Annotations[key] == value || strings.HasPrefix(key, flux.KustomizeGroup+"/")
	})
	if len(labels) > 0 {
		edits = append(edits, add("/metadata/labels", labels))
	}
	if len(annotations) > 0 {
		edits = append(edits, add("/metadata/annotations", annotations))
	}
	return edits
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func add(path string, value any) operation { return operation{Op: "add", Path: path, Value: value} }

func addPatch(spec *manifests.InstanceSpec, target manifests.PatchTarget, edits []operation) error {
	if len(edits) == 0 {
		return nil
	}
	text, err := yaml.Marshal(edits)
	spec.Kustomize.Patches = append(spec.Kustomize.Patches, manifests.Patch{Target: &target, Patch: string(text)})
	return err
}
