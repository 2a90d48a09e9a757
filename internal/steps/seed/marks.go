package seed

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// marksKeeper is a field manager that neither the operator nor Flux absorbs.
const marksKeeper = "pilotlight"

// planSharedMarks protects the labels and annotations that someone has put on a
// namespace with kubectl. When the operator or kustomize-controller first applies
// the namespace, it removes every field that only kubectl owns.
func planSharedMarks(ctx context.Context, s *pipeline.Snapshot, namespaces []string) (plan.Plan, error) {
	t := s.Tree()
	var changes plan.Plan
	for _, name := range namespaces {
		ref := report.Ref{Kind: flux.Namespace, Name: name}
		inGit := t.Find("", flux.Namespace, "", name)
		if inGit == nil && name != t.Root.Namespace {
			continue
		}
		present, err := s.Cluster.Get(ctx, "v1", ref)
		if err != nil {
			return nil, err
		}
		if present == nil || kube.ManagedByFlux(present) || present.GetLabels()[flux.OperatorGroup+"/name"] != "" {
			continue
		}
		if kept, atRisk := marksByHand(present, inGit); atRisk {
			changes = append(changes, &plan.Change{
				Title:  "Keep the labels and annotations of " + ref.String(),
				Writes: []report.Change{{Verb: report.Update, Ref: ref, Diff: " no value changes: its labels and annotations get a second owner, so that Flux keeps them\n"}},
				Apply:  func(ctx plan.WriteContext) error { return s.Cluster.Share(ctx, marksKeeper, kept) },
			})
		}
	}
	return changes, nil
}

// marksByHand gives a namespace with just the marks that kubectl has set and git
// does not, and whether any of them has no second owner yet.
func marksByHand(present *unstructured.Unstructured, inGit *tree.Object) (kept *unstructured.Unstructured, atRisk bool) {
	kept = kube.Stub("v1", kube.RefOf(present))
	for _, field := range []string{"labels", "annotations"} {
		shared := ownedMarks(present, field, marksKeeper)
		for _, key := range ownedMarks(present, field, "kubectl") {
			if key == corev1.LabelMetadataName || key == corev1.LastAppliedConfigAnnotation ||
				inGit != nil && nested.Text(inGit.Unstructured, "metadata", field, key) != "" {
				continue
			}
			_ = unstructured.SetNestedField(kept.Object, nested.Text(present, "metadata", field, key), "metadata", field, key) // The path is all maps.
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
