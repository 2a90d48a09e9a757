package ready

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	f := fields(u.Object)
	if controller := metav1.GetControllerOf(u); controller != nil {
		o.owner = report.Ref{Kind: controller.Kind, Namespace: o.ref.Namespace, Name: controller.Name}
		if name, ok := strings.CutSuffix(controller.Name, "-"+u.GetLabels()["pod-template-hash"]); ok && controller.Kind == kindReplicaSet {
			o.owner.Kind, o.owner.Name = kindDeployment, name
		}
	}
	o.held, o.node = u.GetAnnotations()[HeldAnnotation], report.Ref{Kind: kindNode, Name: nodeOf(f.part("spec"))}
	o.reason, o.message = f.text("status", "phase"), "not ready"
	switch {
	case u.GetDeletionTimestamp() != nil:
		o.state = failed
	case o.reason == "Failed":
		o.state = failed
		o.overdue = &failure{message: fmt.Sprintf("%s has failed", o.ref), hint: describe(o.ref)}
	case f.condition("Ready").holds() && o.owner.Kind != kindJob:
		o.state, o.steadyAt = succeeded, steadyAt(f)
	default:
		o.state, o.trouble = working, podFailure(o.ref, f)
	}
}

// nodeOf also knows the node of a DaemonSet's Pod that is not bound to it yet.
func nodeOf(spec fields) string {
	for _, term := range spec.list("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms") {
		for _, match := range term.list("matchFields") {
			if names := field[[]any](match, "values"); len(names) == 1 {
				return cmp.Or(spec.text("nodeName"), fmt.Sprint(names[0]))
			}
		}
	}
	return spec.text("nodeName")
}

// steadyAt returns when the last trial of a Ready Pod's containers ends. One
// that has crashed soon after its start has to outlive that run.
func steadyAt(pod fields) (steady time.Time) {
	for _, status := range pod.list("status", "containerStatuses") {
		var trial time.Duration
		if slices.ContainsFunc(pod.list("spec", "containers"), func(container fields) bool {
			return container.text("name") == status.text("name") && container.part("readinessProbe") == nil
		}) {
			trial = shortestTrial
		}
		if last := status.part("lastState", "terminated"); last != nil {
			if lasted := last.time("finishedAt").Sub(last.time("startedAt")); lasted <= longestTrial-shortestTrial {
				trial = lasted + shortestTrial
			}
		}
		if end := status.time("state", "running", "startedAt").Add(trial); trial > 0 && end.After(steady) {
			steady = end
		}
	}
	return steady
}

func parseNode(o *object, u *unstructured.Unstructured) {
	if o.state = failed; fields(u.Object).condition("Ready").holds() {
		o.state = succeeded
	}
}

func podFailure(pod report.Ref, f fields) *failure {
	if scheduled := f.condition("PodScheduled"); scheduled.text("reason") == "Unschedulable" {
		return &failure{
			message: fmt.Sprintf("%s cannot be scheduled: %s", pod, scheduled.text("message")), patience: long,
			hint: "compare its requests, node selector and volumes with `kubectl describe nodes`",
		}
	}
	for _, container := range slices.Concat(f.list("status", "initContainerStatuses"), f.list("status", "containerStatuses")) {
		if trouble := containerFailure(pod, container); trouble != nil {
			return trouble
		}
	}
	return nil
}

func containerFailure(pod report.Ref, container fields) *failure {
	waiting := container.part("state", "waiting")
	reason := waiting.text("reason")
	message := cmp.Or(waiting.text("message"), reason)
	last := container.part("lastState", "terminated")
	// Between two starts, a kubelet shows the last exit before it shows the back-off.
	if ended := container.part("state", "terminated"); ended.count("exitCode") != 0 && container.count("restartCount") > 0 {
		reason, last = "CrashLoopBackOff", ended
	}
	switch reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		return pullFailure(pod, container.text("image"), reason, message)
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		text := fmt.Sprintf("%s cannot start: %s", pod, message)
		return cmp.Or(missingInput(pod, text), &failure{message: text, patience: aWhile, hint: describe(pod)})
	case "CrashLoopBackOff":
		return &failure{
			message: fmt.Sprintf("%s keeps crashing: container %s ended with %s, status %d",
				pod, container.text("name"), cmp.Or(last.text("reason"), "Error"), last.count("exitCode")),
			hint:     fmt.Sprintf("read `kubectl -n %s logs %s -c %s --previous`", pod.Namespace, pod.Name, container.text("name")),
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
