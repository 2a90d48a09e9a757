package bootstrap

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// marksKeeper is a field manager that neither the operator nor Flux absorbs.
const marksKeeper = "pilotlight"

// planNamespaceMarks protects the labels and annotations that someone has put
// on a namespace with kubectl. When the operator or kustomize-controller first
// applies the namespace, it removes every field that only kubectl owns.
func (u *up) planNamespaceMarks(ctx context.Context) (plan.Plan, error) {
	t := u.draft.Tree()
	var changes plan.Plan
	for _, name := range u.namespaces() {
		ref := report.Ref{Kind: kindNamespace, Name: name}
		inGit := t.Find("", kindNamespace, "", name)
		if inGit == nil && name != t.Root.Namespace {
			continue
		}
		live, err := u.cluster.Get(ctx, "v1", ref)
		if err != nil {
			return nil, err
		}
		if live == nil || kube.ManagedByFlux(live) || live.GetLabels()[tree.OperatorGroup+"/name"] != "" {
			continue
		}
		if kept, atRisk := marksByHand(live, inGit); atRisk {
			changes = append(changes, &plan.Change{
				Title:  "Keep the labels and annotations of " + ref.String(),
				Writes: []Change{{Verb: report.Update, Ref: ref, Diff: " no value changes: its labels and annotations get a second owner, so that Flux keeps them\n"}},
				Apply:  func(ctx context.Context) error { return u.cluster.Share(ctx, marksKeeper, kept) },
			})
		}
	}
	return changes, nil
}

// marksByHand gives a namespace with just the marks that kubectl has set and git
// does not, and whether any of them has no second owner yet.
func marksByHand(live *unstructured.Unstructured, inGit *tree.Object) (kept *unstructured.Unstructured, atRisk bool) {
	kept = newObject("v1", kube.RefOf(live))
	for _, field := range []string{"labels", "annotations"} {
		marks, _, _ := unstructured.NestedStringMap(live.Object, "metadata", field)
		shared := ownedMarks(live, field, marksKeeper)
		for _, key := range ownedMarks(live, field, "kubectl") {
			if key == corev1.LabelMetadataName || key == corev1.LastAppliedConfigAnnotation ||
				inGit != nil && text(inGit.Unstructured, "metadata", field, key) != "" {
				continue
			}
			_ = unstructured.SetNestedField(kept.Object, marks[key], "metadata", field, key) // The path is all maps.
			atRisk = atRisk || !slices.Contains(shared, key)
		}
	}
	return kept, atRisk
}

// ownedMarks lists the labels or annotations of the managers whose name has a prefix.
func ownedMarks(object *unstructured.Unstructured, field, managerPrefix string) []string {
	var keys []string
	for _, entry := range object.GetManagedFields() {
		var owned struct {
			Metadata map[string]map[string]any `json:"f:metadata"`
		}
		if !strings.HasPrefix(entry.Manager, managerPrefix) || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
			continue
		}
		for name := range owned.Metadata["f:"+field] {
			if key, isField := strings.CutPrefix(name, "f:"); isField {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
