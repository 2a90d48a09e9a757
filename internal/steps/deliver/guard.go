package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// obstacle is why Flux would not apply an object, and how to remove it.
type obstacle struct{ reason, remedy string }

// guard refuses a change that Flux would not apply, and notes which Pods have the old values.
func (d *Delivery) guard(ctx context.Context) error {
	var errs []error
	changing := false
	for _, touched := range d.objects {
		var live *unstructured.Unstructured
		ref, isSecret := touched.Ref(), touched.Is("", flux.Secret)
		if isSecret || d.Before.Counterpart(touched.Unstructured) != nil {
			var err error
			if live, err = d.cluster.Get(ctx, touched.GetAPIVersion(), ref); err != nil {
				return err
			}
		}
		wrong := isSecret && differs(touched.Object, live, d.inputs[ref])
		changing = changing || wrong
		switch found := obstacleTo(touched, live, d.flux); {
		case found != nil && !touched.derived && (touched.edited || wrong):
			errs = append(errs, found.refusal(ref))
		case found != nil && touched.derived:
			errs = append(errs, d.leaveOut(ref, found, touched.edited))
			fallthrough
		case found != nil:
			touched.skipped, d.whole = true, slices.DeleteFunc(d.whole, func(each report.Ref) bool { return each == ref })
		case wrong:
			if !touched.edited {
				d.drifted = sets.Add(d.drifted, touched.Owner.Ref)
			}
			errs = append(errs, d.noteOutdatedPods(ctx, ref))
		}
	}
	for _, ref := range d.opaque {
		if found := suspension(ref, d.flux); found != nil {
			errs = append(errs, d.leaveOut(ref, found, changing))
		}
	}
	return errors.Join(errs...)
}

func (o *obstacle) refusal(ref report.Ref) *report.Error {
	return report.Errorf(report.Refused, "the change would not reach %s: %s", ref, o.reason).WithHint("%s, and run the command again", o.remedy)
}

// leaveOut is for a user of a variable that Flux will not update. That stops
// only a run that changes the variable and is to see the change through.
func (d *Delivery) leaveOut(ref report.Ref, found *obstacle, changing bool) error {
	if changing && d.Waits {
		return found.refusal(ref).WithHint("%s; or commit the change regardless, with --wait=none", found.remedy)
	}
	d.Events.Warn(fmt.Sprintf("Flux does not update %s: %s", ref, found.reason), found.remedy)
	return nil
}

// obstacleTo follows kustomize-controller's rules. live is nil if the cluster lacks the object.
func obstacleTo(touched *touch, live *unstructured.Unstructured, present map[report.Ref]*unstructured.Unstructured) *obstacle {
	owner := touched.Owner
	if found := suspension(owner.Ref, present); found != nil {
		return found
	}
	if owner.Spec.Suspend {
		return &obstacle{fmt.Sprintf("%s is suspended", owner.Ref), "remove its spec.suspend from " + owner.Definition.File}
	}
	if found := suspension(owner.SourceRef(), present); found != nil && touched.edited {
		return found
	}
	inGit := touched.DeepCopy()
	if common := owner.Spec.CommonMetadata; common != nil {
		inGit.SetLabels(labels.Merge(inGit.GetLabels(), common.Labels))
		inGit.SetAnnotations(labels.Merge(inGit.GetAnnotations(), common.Annotations))
	}
	for _, mark := range []struct {
		name, value string
		// onLive says that it also counts if only the cluster's copy has it.
		onLive bool
	}{{"reconcile", "disabled", true}, {"ssa", "Ignore", true}, {"ssa", "IfNotPresent", false}} {
		key := flux.KustomizeGroup + "/" + mark.name
		has := func(object *unstructured.Unstructured) bool {
			return strings.EqualFold(nested.Text(object, "metadata", "annotations", key), mark.value) || strings.EqualFold(nested.Text(object, "metadata", "labels", key), mark.value)
		}
		switch reason := fmt.Sprintf("it is marked %s: %s", key, mark.value); {
		case has(inGit) && (mark.onLive || live != nil):
			return &obstacle{reason, "remove that mark from " + touched.File}
		case has(live) && mark.onLive:
			return &obstacle{reason + " in the cluster", "remove that mark with kubectl"}
		}
	}
	return nil
}

func suspension(ref report.Ref, present map[report.Ref]*unstructured.Unstructured) *obstacle {
	if !nested.Bool(present[ref], "spec", "suspend") {
		return nil
	}
	return &obstacle{fmt.Sprintf("%s is suspended", ref), fmt.Sprintf("remove spec.suspend from %s, in git if it is set there", ref)}
}
