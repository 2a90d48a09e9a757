package ready

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// A container without a readiness probe is Ready the moment that it starts,
// even if it is about to crash. It is believed after a trial.
const (
	shortestTrial = 3 * time.Second
	longestTrial  = time.Minute
)

// parsePod leaves a Pod working while it may still be on its way to bring
// something that others need.
func parsePod(o *object, u *unstructured.Unstructured) {
	f := nested.Fields(u.Object)
	if controller := metav1.GetControllerOf(u); controller != nil {
		o.owner = report.Ref{Kind: controller.Kind, Namespace: o.ref.Namespace, Name: controller.Name}
		if name, ok := strings.CutSuffix(controller.Name, "-"+u.GetLabels()["pod-template-hash"]); ok && controller.Kind == kindReplicaSet {
			o.owner.Kind, o.owner.Name = kindDeployment, name
		}
	}
	o.held, o.node = u.GetAnnotations()[HeldAnnotation], report.Ref{Kind: kindNode, Name: nodeOf(f.Map("spec"))}
	o.reason, o.message = f.Text("status", "phase"), "not ready"
	switch {
	case u.GetDeletionTimestamp() != nil:
		o.state = failed
	case o.reason == "Failed":
		o.state = failed
		o.overdue = &failure{message: fmt.Sprintf("%s has failed", o.ref), hint: describe(o.ref)}
	case f.Condition("Ready").IsTrue() && o.owner.Kind != kindJob:
		o.state, o.steadyAt = succeeded, steadyAt(f)
	default:
		o.state, o.trouble = working, podFailure(o.ref, f)
	}
}

// nodeOf also knows the node of a DaemonSet's Pod that is not bound to it yet.
func nodeOf(spec nested.Fields) string {
	for _, term := range spec.Maps("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms") {
		for _, match := range term.Maps("matchFields") {
			if names := match.Texts("values"); len(names) == 1 {
				return cmp.Or(spec.Text("nodeName"), names[0])
			}
		}
	}
	return spec.Text("nodeName")
}

// steadyAt returns when the last trial of a Ready Pod's containers ends. One
// that has crashed soon after its start has to outlive that run.
func steadyAt(pod nested.Fields) (steady time.Time) {
	for _, status := range pod.Maps("status", "containerStatuses") {
		var trial time.Duration
		if slices.ContainsFunc(pod.Maps("spec", "containers"), func(container nested.Fields) bool {
			return container.Text("name") == status.Text("name") && container.Map("readinessProbe") == nil
		}) {
			trial = shortestTrial
		}
		if last := status.Map("lastState", "terminated"); last != nil {
			if lasted := last.Time("finishedAt").Sub(last.Time("startedAt")); lasted <= longestTrial-shortestTrial {
				trial = lasted + shortestTrial
			}
		}
		if end := status.Time("state", "running", "startedAt").Add(trial); trial > 0 && end.After(steady) {
			steady = end
		}
	}
	return steady
}

func parseNode(o *object, u *unstructured.Unstructured) {
	if o.state = failed; nested.Fields(u.Object).Condition("Ready").IsTrue() {
		o.state = succeeded
	}
}

func podFailure(pod report.Ref, f nested.Fields) *failure {
	if scheduled := f.Condition("PodScheduled"); scheduled.Text("reason") == "Unschedulable" {
		return &failure{
			message: fmt.Sprintf("%s cannot be scheduled: %s", pod, scheduled.Text("message")), patience: long,
			hint: "compare its requests, node selector and volumes with `kubectl describe nodes`",
		}
	}
	for _, container := range slices.Concat(f.Maps("status", "initContainerStatuses"), f.Maps("status", "containerStatuses")) {
		if trouble := containerFailure(pod, container); trouble != nil {
			return trouble
		}
	}
	return nil
}

func containerFailure(pod report.Ref, container nested.Fields) *failure {
	waiting := container.Map("state", "waiting")
	reason := waiting.Text("reason")
	message := cmp.Or(waiting.Text("message"), reason)
	last := container.Map("lastState", "terminated")
	// Between two starts, a kubelet shows the last exit before it shows the back-off.
	if ended := container.Map("state", "terminated"); ended.Int("exitCode") != 0 && container.Int("restartCount") > 0 {
		reason, last = "CrashLoopBackOff", ended
	}
	switch reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		return pullFailure(pod, container.Text("image"), reason, message)
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		text := fmt.Sprintf("%s cannot start: %s", pod, message)
		return cmp.Or(missingInput(pod, text), &failure{message: text, patience: aWhile, hint: describe(pod)})
	case "CrashLoopBackOff":
		return &failure{
			message: fmt.Sprintf("%s keeps crashing: container %s ended with %s, status %d",
				pod, container.Text("name"), cmp.Or(last.Text("reason"), "Error"), last.Int("exitCode")),
			hint:     fmt.Sprintf("read `kubectl -n %s logs %s -c %s --previous`", pod.Namespace, pod.Name, container.Text("name")),
			patience: long,
		}
	}
	return nil
}

func pullFailure(pod report.Ref, image, reason, message string) *failure {
	f := &failure{
		message: fmt.Sprintf("%s cannot pull %s: %s", pod, image, message), patience: long,
		hint: "check that the node can reach the registry, and the image's name, tag and pull secret",
	}
	switch {
	case strings.Contains(message, "no match for platform"):
		f.patience, f.hint = briefly, "the image is not built for this node's architecture: use one that is"
	case reason == "InvalidImageName" || strings.Contains(message, "not found"):
		f.patience, f.hint = briefly, "correct the image's name or tag"
	}
	return f
}
