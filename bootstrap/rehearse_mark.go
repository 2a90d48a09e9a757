package bootstrap

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rehearsal"
)

// refusalOfMarked keeps real keys and commits away from a rehearsal's cluster,
// whose policies would also make it look ready while it runs on placeholders.
func refusalOfMarked(ctx context.Context, cluster *kube.Client) error {
	switch marked, err := rehearsal.Marked(ctx, cluster); {
	case apierrors.IsForbidden(err):
		return nil // The other guards say what such a user lacks.
	case !marked:
		return err
	}
	return report.Errorf(report.Refused, "the cluster of context %s belongs to a rehearsal", cluster.Context()).
		WithDetails("it has the " + rehearsal.Mark.String()).
		WithHint("choose the real cluster with --context; this one takes only `pilotlight up --rehearse` until you delete it, or install it anew")
}
