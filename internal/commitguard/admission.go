package commitguard

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/lockdown"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// parallelDryRuns hides the latency of a bundle's many objects without swamping a Pi.
const parallelDryRuns = 8

// checkAdmission has the API server try each changed object as Flux will apply
// it. One that it refuses would stop its whole Kustomization.
func (j *judge) checkAdmission(ctx context.Context) error {
	if j.Living.Refusal == nil {
		return nil
	}
	reasons := make([]string, len(j.changes))
	var group errgroup.Group
	group.SetLimit(parallelDryRuns)
	for i, c := range j.changes {
		if !j.canBeTried(c) {
			continue
		}
		account := j.accountFor(c.after.Owner)
		try := func(o *tree.Object) error {
			return j.Living.Refusal(ctx, o.Unstructured, account, o.Substituted || o.Encrypted)
		}
		group.Go(func() error {
			switch err := try(c.after); {
			case err == nil:
			case strings.Contains(err.Error(), "immutable") && isForced(c.after):
			case !j.isAskedFor(c) && c.before != nil && try(c.before) != nil: // The commit is not the cause.
			default:
				reasons[i] = draft.Describe(c.after) + ": " + err.Error()
			}
			return nil
		})
	}
	_ = group.Wait() // No task returns an error.
	return refuse("the cluster would not accept the commit from Flux", slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }),
		"correct the value, or the policy or the role that stands in the way, and run the command again")
}

// canBeTried is false where today's answer says nothing about what Flux will meet.
func (j *judge) canBeTried(c change) bool {
	o := c.after
	switch {
	case o == nil || o.Sealed || o.Owner.Remote || o.Generator != nil:
		return false
	case c.before == nil && !j.intent.Covers(o.File): // Git had it, and only now is it rendered.
		return false
	case isMarked(o, "reconcile", "disabled") || isMarked(o, "ssa", "Ignore") || isMarked(o, "ssa", "IfNotPresent") && c.before != nil:
		return false
	case strings.Contains(o.GroupVersionKind().Group, "fluxcd") && fluxOf(j.before) != fluxOf(j.after): // Its schema may change first.
		return false
	}
	hasUnknownVariable := slices.ContainsFunc(o.Owner.Problems, func(p tree.Problem) bool { return p.Ref == o.Ref() })
	return !hasUnknownVariable && !j.changesAny(func(other *tree.Object) bool {
		return other.GetKind() == "CustomResourceDefinition" && nested.Text(other.Unstructured, "spec", "group") == o.GroupVersionKind().Group
	})
}

// accountFor names the ServiceAccount to try a Kustomization's objects as. It
// names none for an administrator, or if the commit itself grants rights.
func (j *judge) accountFor(k *tree.Kustomization) report.Ref {
	_, rules := j.lockdowns()
	if k == j.after.Root { // The operator gives it the account of kustomize-controller.
		rules = lockdown.Rules{}
	}
	account, acts := rules.AccountOf(k.Definition)
	if !acts || lockdown.IsFluxAccount(j.after, account) || len(j.Living.Controllers) == 0 ||
		j.changesAny(func(o *tree.Object) bool { return o.GroupVersionKind().Group == rbacGroup }) {
		return report.Ref{}
	}
	return account
}

func (j *judge) changesAny(matches func(*tree.Object) bool) bool {
	return slices.ContainsFunc(j.changes, func(c change) bool { return c.after != nil && matches(c.after) })
}

// isForced reports whether Flux replaces the object when it cannot change it.
func isForced(o *tree.Object) bool { return o.Owner.Spec.Force || isMarked(o, "force", "enabled") }

func isMarked(o *tree.Object, name, value string) bool {
	name = flux.KustomizeGroup + "/" + name
	return strings.EqualFold(o.GetAnnotations()[name], value) || strings.EqualFold(o.GetLabels()[name], value)
}
