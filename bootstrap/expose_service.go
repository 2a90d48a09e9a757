package bootstrap

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// parseService reads NAMESPACE/SERVICE[:PORT]. The port is a number or a name.
func parseService(target string) (service report.Ref, port string, err error) {
	address, port, _ := strings.Cut(target, ":")
	namespace, name, _ := strings.Cut(address, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) > 0 {
		// It is not quoted, since it may be a URL with a password.
		return service, "", usage("the target does not name a Service", "give it as NAMESPACE/SERVICE or NAMESPACE/SERVICE:PORT, such as monitoring/grafana")
	}
	return serviceRef(namespace, name), port, nil
}

// findService looks in git and then in the cluster, which also has the Services of charts.
func (u *up) findService(ctx context.Context, ref report.Ref) (*unstructured.Unstructured, error) {
	if inGit := u.draft.Tree().Find("", ref.Kind, ref.Namespace, ref.Name); inGit != nil {
		return inGit.Unstructured, nil
	}
	live, err := u.cluster.List(ctx, "v1", ref.Kind, "")
	if err != nil {
		return nil, err
	}
	var near []string
	for _, service := range slices.Concat(pointersTo(live), plain(u.draft.Tree().OfKind("", ref.Kind))) {
		sameNamespace, sameName := service.GetNamespace() == ref.Namespace, service.GetName() == ref.Name
		if sameNamespace && sameName {
			return service, nil
		}
		if sameNamespace || sameName {
			near = union(near, []string{"there is " + service.GetNamespace() + "/" + service.GetName()})
		}
	}
	return nil, report.Errorf(report.Refused, "neither git nor the cluster has the Service %s in the namespace %s", ref.Name, ref.Namespace).
		WithDetails(near...).WithHint("check the name, or commit the Service first")
}

func pointersTo(objects []unstructured.Unstructured) []*unstructured.Unstructured {
	pointers := make([]*unstructured.Unstructured, len(objects))
	for i := range objects {
		pointers[i] = &objects[i]
	}
	return pointers
}
