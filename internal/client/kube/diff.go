package kube

import (
	"context"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/textdiff"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Diff says what Apply would do to obj, or returns nil if it would do nothing.
// It works while the object's namespace or kind is still missing. Of a Secret
// it shows only which keys are added, changed or removed.
func (c *Client) Diff(ctx context.Context, obj *unstructured.Unstructured) (*report.Change, error) {
	ref := RefOf(obj)
	desired, err := normalized(obj)
	if err != nil {
		return nil, err
	}
	live, err := c.Get(ctx, obj.GetAPIVersion(), ref)
	if err != nil {
		return nil, err
	}
	if live == nil {
		return describe(report.Create, nil, desired)
	}
	entry, before, after, err := c.applier(FieldManager).Diff(ctx, desired, ssa.DefaultDiffOptions())
	switch {
	case err != nil:
		return nil, writeFailure("apply", ref, err)
	case entry.Action == ssa.UnchangedAction:
		return nil, nil
	case entry.Action == ssa.CreatedAction:
		return describe(report.Create, nil, desired)
	}
	return describe(report.Update, before, after)
}

// describe modifies both objects. For a creation, before is nil.
func describe(verb report.Verb, before, after *unstructured.Unstructured) (*report.Change, error) {
	change := &report.Change{Verb: verb, Ref: RefOf(after)}
	if utils.IsSecret(after) {
		mask(before, after, "data")
		// kubectl and others keep a copy of the whole Secret in an annotation.
		mask(before, after, "metadata", "annotations")
	}
	var texts [2]string
	for i, obj := range []*unstructured.Unstructured{before, after} {
		if obj == nil {
			continue
		}
		delete(obj.Object, "status")
		for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"} {
			unstructured.RemoveNestedField(obj.Object, "metadata", field)
		}
		text, err := yaml.Marshal(obj.Object)
		if err != nil {
			return nil, failure("describe", change.Ref, err)
		}
		texts[i] = string(text)
	}
	change.Diff = textdiff.Unified(texts[0], texts[1])
	return change, nil
}

// mask hides the values of the map at path in both objects, but lets a changed
// value differ.
func mask(before, after *unstructured.Unstructured, path ...string) {
	old, current := nested.Map(before, path...), nested.Map(after, path...)
	for key, value := range current {
		current[key] = "***"
		if previous, ok := old[key]; ok && previous != value {
			current[key] = "*** (changed)"
		}
	}
	for key := range old {
		old[key] = "***"
	}
}
