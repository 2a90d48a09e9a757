package ready

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func parseWorkload(o *object, u *unstructured.Unstructured) {
	f := fields(u.Object)
	status := f.part("status")
	o.owner = appliedBy(u.GetLabels())
	o.partOfFlux = u.GetLabels()["app.kubernetes.io/part-of"] == "flux"
	o.state = working

	want, have := f.count("spec", "replicas"), status.count("replicas")
	ready, updated := status.count("readyReplicas"), status.count("updatedReplicas")
	switch o.ref.Kind {
	case "DaemonSet":
		want, have = status.count("desiredNumberScheduled"), status.count("currentNumberScheduled")
		ready, updated = status.count("numberReady"), status.count("updatedNumberScheduled")
	case kindJob:
		o.message, o.short = "running", status.count("active") == 0
		if f.condition("Complete").holds() {
			o.state = succeeded
		}
		return
	}
	o.message, o.short = fmt.Sprintf("%d of %d pods ready", ready, want), have < want
	switch refusal := f.condition("ReplicaFailure"); {
	case want == 0 && o.partOfFlux:
		o.trouble = &failure{message: "it is scaled to zero", patience: briefly,
			hint: fmt.Sprintf("run `kubectl -n %s scale deployment %s --replicas=1`", o.ref.Namespace, o.ref.Name)}
	case status.count("observedGeneration") == u.GetGeneration() && min(ready, updated) >= want && have == want:
		o.state = succeeded
	case refusal.holds():
		o.trouble = creationFailure(o.ref, refusal.text("message"))
	}
}

// parsePod leaves a Pod working while it may still be on its way to bring
// something that others need.
func parsePod(o *object, u *unstructured.Unstructured) {
	f := fields(u.Object)
	if controller := metav1.GetControllerOf(u); controller != nil {
		o.owner = report.Ref{Kind: controller.Kind, Namespace: o.ref.Namespace, Name: controller.Name}
		if name, ok := strings.CutSuffix(controller.Name, "-"+u.GetLabels()["pod-template-hash"]); ok && controller.Kind == "ReplicaSet" {
			o.owner.Kind, o.owner.Name = kindDeployment, name
		}
	}
	o.reason = f.text("status", "phase")
	switch {
	case u.GetDeletionTimestamp() != nil || o.reason == "Failed":
		o.state = failed
	case f.condition("Ready").holds() && o.owner.Kind != kindJob:
		o.state = succeeded
	default:
		o.state, o.trouble = working, podFailure(o.ref, f)
	}
}

// parseEvent keeps the two warnings that no status repeats.
func parseEvent(o *object, u *unstructured.Unstructured) {
	f := fields(u.Object)
	o.owner = f.part("involvedObject").ref("", "")
	switch message := f.text("message"); f.text("reason") {
	case "FailedCreate":
		o.trouble = creationFailure(o.owner, message)
	case "FailedMount":
		o.trouble = missingInput(o.owner, o.owner.String()+": "+message)
	}
}

func creationFailure(workload report.Ref, message string) *failure {
	text := fmt.Sprintf("%s cannot create pods: %s", workload, message)
	if f := webhookFailure(text); f != nil {
		f.blocksPods = true
		return f
	}
	return &failure{message: text, patience: aWhile, hint: "change the workload, or the quota or policy that refuses its pods"}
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
	switch reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		return pullFailure(pod, container.text("image"), reason, message)
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		text := fmt.Sprintf("%s cannot start: %s", pod, message)
		return cmp.Or(missingInput(pod, text), &failure{message: text, patience: aWhile, hint: describe(pod)})
	case "CrashLoopBackOff":
		last := container.part("lastState", "terminated")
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

// troubleOf finds what keeps a workload's Pods from being created or running.
func (j *judgement) troubleOf(o *object) *failure {
	if o == nil || o.state == succeeded {
		return nil
	}
	if o.trouble != nil {
		// What was missing may have come since the last attempt.
		if j.cluster.get(o.trouble.needs) != nil {
			return nil
		}
		return o.trouble
	}
	for _, part := range j.owned[o.ref] {
		// An Event outlives what it reports.
		if part.ref.Kind == kindEvent && !o.short && o.reason != "Pending" {
			continue
		}
		if trouble := j.troubleOf(part); trouble != nil {
			return trouble
		}
	}
	return nil
}

// workloads returns those that o waits for.
func (j *judgement) workloads(o *object) []*object {
	var found []*object
	switch {
	case o.checking:
		for _, ref := range o.checks {
			if w := j.cluster.get(ref); w != nil && isWorkload(ref.Kind) {
				found = append(found, w)
			}
		}
	case o.ref.Kind == kindRelease || o.ref.Kind == kindResourceSet:
		for _, w := range j.owned[o.ref] {
			if isWorkload(w.ref.Kind) {
				found = append(found, w)
			}
		}
	}
	return found
}

// blockedPods finds a webhook that keeps one of o's Deployments from creating
// Pods. Flux does not notice that in a release or Kustomization that is Ready.
func (j *judgement) blockedPods(o *object) *failure {
	for _, w := range j.owned[o.ref] {
		if w.ref.Kind == kindDeployment && !w.partOfFlux && w.trouble != nil && w.trouble.blocksPods && j.opts.Scope == Tree {
			return w.trouble
		}
	}
	return nil
}

// podsStarting reports whether any young Pod in the cluster is still on its
// way: it may be the DNS server, webhook or Secret store that others lack.
func (j *judgement) podsStarting() bool {
	for _, pod := range j.cluster[kindPod] {
		if pod.state == working && j.now.Sub(pod.created) < podStart && j.troubleOf(pod) == nil {
			return true
		}
	}
	return false
}
