package job

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// How long an Event's complaint is given to mend by itself. A new namespace
// lacks its service account for a moment, and a volume may still be attaching.
const (
	refusalPatience = 20 * time.Second
	mountPatience   = 45 * time.Second
)

// bear returns a trouble once it has lasted longer than patience.
func (f *follower) bear(trouble *report.Error, patience time.Duration) error {
	if f.trouble == nil {
		f.troubleSince = time.Now()
	}
	if f.trouble = trouble; trouble != nil && time.Since(f.troubleSince) >= patience {
		return trouble
	}
	return nil
}

// refusal says why a Job has no pod, if the API server has refused one.
func (f *follower) refusal(ctx context.Context, job *batchv1.Job) (*report.Error, time.Duration) {
	event, found := f.lastEvent(ctx, job.UID)
	if !found || event.Reason != "FailedCreate" {
		return nil, 0
	}
	return report.Errorf(report.Failed, "the cluster refuses the pod of %s", f.job).WithDetails(event.Message).
		WithHint("exempt the namespace %s from that policy or quota, and run the command again", f.job.Namespace), refusalPatience
}

// delay says why a pod has not started, if something is wrong.
func (f *follower) delay(ctx context.Context, pod *corev1.Pod) (*report.Error, time.Duration) {
	ref := report.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	if loose, err := object("v1", ref, pod); err == nil {
		if trouble, patience := ready.PodTrouble(loose); trouble != nil {
			return trouble, patience
		}
	}
	event, found := f.lastEvent(ctx, pod.UID)
	switch {
	case found && event.Reason == "FailedMount":
		return report.Errorf(report.Failed, "%s cannot mount a volume on the node %s", ref, pod.Spec.NodeName).WithDetails(event.Message).
			WithHint("see that the folder or share exists and is mounted on that node, and run the command again"), mountPatience
	case found && event.Reason == "FailedCreatePodSandBox":
		return report.Errorf(report.Failed, "the node %s cannot start %s", pod.Spec.NodeName, ref).WithDetails(event.Message).
			WithHint("`pilotlight doctor` examines the node and its network plug-in"), mountPatience
	}
	return nil, 0
}

// lastEvent is not only of warnings, since a later Event shows that one is over.
func (f *follower) lastEvent(ctx context.Context, about types.UID) (last corev1.Event, found bool) {
	only := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("involvedObject.uid", string(about)).String()}
	events, err := f.client.CoreV1().Events(f.job.Namespace).List(ctx, only)
	if err != nil {
		return last, false // Events only explain a wait, which the time limit ends without them.
	}
	for _, event := range events.Items {
		if !event.LastTimestamp.Before(&last.LastTimestamp) {
			last, found = event, true
		}
	}
	return last, found
}
