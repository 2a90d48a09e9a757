package ready

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// PodTrouble says why a Pod does not start, and how long that is given to mend
// by itself. It gives nil if the Pod's status shows nothing wrong.
func PodTrouble(pod *unstructured.Unstructured) (trouble *report.Error, patience time.Duration) {
	f := podFailure(report.Ref{Kind: kindPod, Namespace: pod.GetNamespace(), Name: pod.GetName()}, pod.Object)
	if f == nil {
		return nil, 0
	}
	return report.Errorf(report.Failed, "%s", f.message).WithHint("%s", f.hint), f.patience
}
