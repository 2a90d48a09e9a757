package ready

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// A controller reads an object's variables and Helm values when it begins to
// reconcile, and does not watch them. If one commit changes both an input and
// its user, the user may turn Ready at that commit with the old value.

// valuesLead allows for the time between helm-controller's reading of the
// values and the release that it records.
const valuesLead = 5 * time.Second

// DataChanged returns when the data of a Secret or ConfigMap was last written,
// by the API server's clock and rounded down to a second.
func DataChanged(item metav1.Object) time.Time {
	changed := item.GetCreationTimestamp().Time
	for _, entry := range item.GetManagedFields() {
		if entry.Time == nil || entry.FieldsV1 == nil || !entry.Time.After(changed) {
			continue
		}
		for _, field := range []string{`"f:data"`, `"f:stringData"`, `"f:binaryData"`} {
			if bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(field)) {
				changed = entry.Time.Time
			}
		}
	}
	return changed
}

// lastRequest returns when pilotlight last asked for a reconciliation, by the
// API server's clock.
func lastRequest(item metav1.Object) time.Time {
	for _, entry := range item.GetManagedFields() {
		if entry.Manager == fieldManager && entry.Time != nil {
			return entry.Time.Time
		}
	}
	return time.Time{}
}

// inputsRead returns a time that is not after the last reading of an object's inputs.
func inputsRead(o *object, status nested.Fields) time.Time {
	history := status.Maps("history")
	if len(history) == 0 {
		return o.since.Add(-valuesLead)
	}
	if o.ref.Kind == kindRelease {
		return history[0].Time("lastDeployed").Add(-valuesLead)
	}
	took, _ := time.ParseDuration(history[0].Text("lastReconciledDuration")) // It is zero if it is missing.
	return history[0].Time("lastReconciled").Add(-took).Truncate(time.Second)
}

// unreadInput returns an input that may have changed since o was reconciled.
// That cannot be disproved without a request, so only Wait looks for one.
func (f facts) unreadInput(o *object) *object {
	for _, ref := range o.inputs {
		input := f.cluster.get(ref)
		if input == nil || f.opts.readOnly || !input.changed.After(o.created) || o.inputsRead.After(input.changed) {
			continue
		}
		if r := rereading(o, input); f.history.answered(r, o) || f.history.tally[r.class()] >= mostRequests {
			continue
		}
		if !o.askedAt.After(input.changed) || o.handled != o.requested {
			return input
		}
	}
	return nil
}

// assessInputs reports whether o has to be reconciled again, at the same revision.
func (a assessor) assessInputs(o *object) (standing, bool) {
	if r := (&request{target: o.ref, cause: "objects differ from git"}); slices.Contains(a.opts.Reapply, o.ref) && !a.history.answered(r, o) {
		return progressing("it has yet to undo a change in the cluster").asking(r), true
	}
	input := a.facts.unreadInput(o)
	if input == nil {
		return standing{}, false
	}
	s := progressing("it has yet to read the changed %s", input.ref)
	if !o.askedAt.After(input.changed) { // An earlier run may have asked.
		s.request = rereading(o, input)
	}
	return s, true
}

// rereading has a delay that puts it in a later second than the change, which
// is how the next run can tell that it was made.
func rereading(o, input *object) *request {
	return &request{target: o.ref, cause: "input changed", occasion: fmt.Sprint(input.ref, input.changed.Unix()), delay: settle}
}

// hasInputs reports whether any object takes variables or values from another.
func (c cluster) hasInputs() bool {
	for _, kind := range []string{kindKustomization, kindRelease} {
		for _, o := range c[kind] {
			if len(o.inputs) > 0 {
				return true
			}
		}
	}
	return false
}
