package ready

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func parseWorkload(o *object, u *unstructured.Unstructured) {
	f := nested.Fields(u.Object)
	spec, status := f.Map("spec"), f.Map("status")
	o.partOfFlux = u.GetLabels()["app.kubernetes.io/part-of"] == "flux"
	o.held, o.state = u.GetAnnotations()[HeldAnnotation], working

	want, have := spec.Int("replicas"), status.Int("replicas")
	ready, updated := status.Int("readyReplicas"), status.Int("updatedReplicas")
	switch o.ref.Kind {
	case kindDaemonSet:
		want, have = status.Int("desiredNumberScheduled"), status.Int("currentNumberScheduled")
		ready, updated = status.Int("numberReady"), status.Int("updatedNumberScheduled")
	case kindJob:
		parseJob(o, f)
		return
	}
	// Only the Pods that the controller is to replace can be outdated.
	if o.ref.Kind != kindReplicaSet && !spec.Bool("paused") && spec.Text("updateStrategy", "type") != "OnDelete" {
		o.outdated = want - updated - spec.Int("updateStrategy", "rollingUpdate", "partition")
	}
	o.message, o.wanted, o.short = fmt.Sprintf("%d of %d pods ready", ready, want), want, have < want
	if ready >= want {
		o.message = "its pods are being replaced"
	}
	switch refusal := f.Condition("ReplicaFailure"); {
	case want == 0 && o.partOfFlux:
		o.trouble = &failure{message: "it is scaled to zero", patience: briefly,
			hint: fmt.Sprintf("run `kubectl -n %s scale deployment %s --replicas=1`", o.ref.Namespace, o.ref.Name)}
	case status.Int("observedGeneration") != u.GetGeneration():
		o.state, o.message = unseen, "its change has yet to be acted on"
	case ready >= want && o.outdated <= 0 && have == want:
		o.state = succeeded
	case refusal.IsTrue():
		o.trouble = creationFailure(o.ref, refusal.Text("message"))
	case f.Condition("Progressing").Text("reason") == "ProgressDeadlineExceeded":
		o.overdue = &failure{message: fmt.Sprintf("%s has passed its progress deadline: %s", o.ref, o.message), patience: briefly, hint: describe(o.ref)}
	}
}

func parseJob(o *object, f nested.Fields) {
	o.message, o.short, o.suspended = "running", f.Int("status", "active") == 0, f.Bool("spec", "suspend")
	if f.Condition("Complete").IsTrue() {
		o.state = succeeded
	} else if end := f.Condition("Failed"); end.IsTrue() {
		o.trouble = &failure{message: fmt.Sprintf("%s has failed: %s", o.ref, cmp.Or(end.Text("message"), end.Text("reason"))),
			hint: fmt.Sprintf("read `kubectl -n %s logs job/%s`, and delete the Job so that it runs again", o.ref.Namespace, o.ref.Name)}
	}
}

// parseEvent keeps the two warnings that no status repeats.
func parseEvent(o *object, u *unstructured.Unstructured) {
	f := nested.Fields(u.Object)
	o.owner = refIn(f.Map("involvedObject"), "", "")
	switch message := f.Text("message"); f.Text("reason") {
	case "FailedCreate":
		o.trouble = creationFailure(o.owner, message)
	case "FailedMount":
		o.trouble = missingInput(o.owner, o.owner.String()+": "+message)
	}
}

func creationFailure(workload report.Ref, message string) *failure {
	text := fmt.Sprintf("%s cannot create pods: %s", workload, message)
	if f := webhookFailure(text); f != nil {
		return f
	}
	return &failure{message: text, patience: aWhile, hint: "change the workload, or the quota or policy that refuses its pods"}
}

// troubleOf finds what keeps a workload's Pods from being created or running.
func (f facts) troubleOf(o *object) *failure {
	if o == nil || o.state == succeeded || f.offline(o) {
		return nil
	}
	if o.trouble != nil {
		// What was missing may have come since the last attempt.
		if f.cluster.get(o.trouble.needs) != nil {
			return nil
		}
		return o.trouble
	}
	for _, part := range f.owned[o.ref] {
		// An Event outlives what it reports.
		if part.ref.Kind == kindEvent && !o.short && o.reason != "Pending" {
			continue
		}
		if trouble := f.troubleOf(part); trouble != nil {
			return trouble
		}
	}
	return nil
}

// awaitedByFlux returns the workloads that o's controller may be waiting for.
func (f facts) awaitedByFlux(o *object) []*object {
	var candidates []*object
	switch {
	case o.checking:
		candidates = sets.Map(o.checks, f.cluster.get)
	case o.ref.Kind == kindRelease || o.ref.Kind == kindResourceSet:
		candidates = f.owned[o.ref]
	}
	return sets.Where(candidates, func(w *object) bool { return w != nil && isWorkload(w.ref.Kind) })
}

// podsStarting reports whether any young Pod in the cluster is still on its
// way: it may be the DNS server, webhook or Secret store that others lack.
func (f facts) podsStarting() bool {
	for _, pod := range f.cluster[kindPod] {
		if pod.state == working && f.now.Sub(pod.created) < podStart && f.troubleOf(pod) == nil && !f.offline(pod) && pod.held == "" {
			return true
		}
	}
	return false
}
