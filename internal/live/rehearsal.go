package live

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// RehearsalName is that of the objects which a rehearsal gives a cluster.
const RehearsalName = "pilotlight-rehearsal"

// RehearsalMark is the ConfigMap that says that a cluster is a rehearsal's.
var RehearsalMark = report.Ref{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: RehearsalName}

// IsRehearsal reports whether a rehearsal has used the cluster.
func IsRehearsal(ctx context.Context, cluster *kube.Client) (bool, error) {
	mark, err := cluster.Get(ctx, "v1", RehearsalMark)
	return mark != nil, err
}

// RefuseRehearsal keeps real keys and commits away from a rehearsal's cluster,
// whose policies would also make it look ready while it runs on placeholders.
func RefuseRehearsal(ctx context.Context, cluster *kube.Client) error {
	switch marked, err := IsRehearsal(ctx, cluster); {
	case apierrors.IsForbidden(err):
		return nil // The other guards say what such a user lacks.
	case !marked:
		return err
	}
	return report.Errorf(report.Refused, "the cluster of context %s belongs to a rehearsal", cluster.Context()).
		WithDetails("it has the " + RehearsalMark.String()).
		WithHint("choose the real cluster with --context; this one holds placeholders in place of secrets, so until it is deleted or reinstalled it is only good for `pilotlight up --rehearse`")
}
