package rehearsal

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/sealed"
)

// planAdopted gives the cluster a placeholder for each adopted Secret and
// ConfigMap. Keys stay out, since a controller fails on one that does not parse.
func (d *Drill) planAdopted(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	elsewhere := slices.Concat(s.Tree().KeySecrets(), d.rules.Credentials, d.rules.Placeholders, d.rules.Included)
	var placeholders []*unstructured.Unstructured
	for _, adopted := range s.Tree().Adopted {
		isKey := sealed.IsKey(adopted.Unstructured) || adopted.GetLabels()[sealed.KeyLabel] != ""
		if adopted.GetKind() == flux.Namespace || isKey || slices.Contains(elsewhere, adopted.Ref()) {
			continue
		}
		blank := adopted.DeepCopy()
		if adopted.GetKind() == flux.Secret {
			blank, d.rules.Placeholders = withPlaceholders(blank), append(d.rules.Placeholders, adopted.Ref())
		}
		blank.SetLabels(nil)
		blank.SetAnnotations(nil)
		delete(blank.Object, "binaryData")
		placeholders = append(placeholders, blank)
	}
	return change.Apply(ctx, s, "Write placeholders for what was adopted", placeholders...)
}
