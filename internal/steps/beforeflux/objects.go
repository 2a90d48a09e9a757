package beforeflux

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/precede"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
)

// planNamespaces takes each from git if it can, since a plug-in's pods may be
// admitted only by its Pod Security labels.
func (p *planner) planNamespaces(ctx context.Context, parts []precede.Part) (plan.Plan, error) {
	var inGit []precede.Part
	var others []string
	for _, name := range precede.Namespaces(p.Tree(), parts) {
		namespace := p.Tree().Find("", flux.Namespace, "", name)
		switch {
		case namespace == nil && !slices.ContainsFunc(p.Tree().Adopted, func(saved *tree.Object) bool { return saved.GetNamespace() == name }):
			others = append(others, name)
		case namespace != nil && !slices.ContainsFunc(parts, func(part precede.Part) bool { return part.Object == namespace }):
			inGit = append(inGit, precede.Part{Object: namespace})
		}
	}
	bare, bareErr := change.Namespaces(ctx, p.Snapshot, sets.Without(others, seed.NamespacesOf(p.Snapshot)))
	defined, err := p.planApply(ctx, "Create the namespaces of what precedes Flux", inGit)
	return slices.Concat(bare, defined), errors.Join(bareErr, err)
}

// planObjects applies the parts whose kinds the cluster has, or gets from a CRD
// among them. The others are waiting for a release.
func (p *planner) planObjects(ctx context.Context, parts []precede.Part) (_ plan.Plan, waiting []precede.Part, _ error) {
	var ready []precede.Part
	for _, part := range parts {
		p.coming = append(p.coming, kube.KindsOf(part.Unstructured)...)
	}
	for _, part := range parts {
		known, err := p.knowsKind(part.Unstructured)
		if err != nil {
			return nil, nil, err
		}
		if known {
			ready = append(ready, part)
		} else {
			waiting = append(waiting, part)
		}
	}
	changes, err := p.planApply(ctx, "Apply what precedes Flux", ready)
	return changes, waiting, err
}

func (p *planner) knowsKind(object *unstructured.Unstructured) (bool, error) {
	if slices.Contains(p.coming, object.GroupVersionKind()) {
		return true, nil
	}
	return p.Cluster.Serves(object.GetAPIVersion(), object.GetKind())
}

// planCustomObjects applies parts whose kinds a release has brought. A plug-in
// may also register its kinds once it runs.
func (p *planner) planCustomObjects(ctx context.Context, parts []precede.Part) (plan.Plan, error) {
	var errs []error
	for _, part := range parts {
		if !isOfPlugin(part) && !slices.Contains(p.coming, part.GroupVersionKind()) {
			errs = append(errs, report.Errorf(report.Refused, "%s is to go in before Flux, but nothing before it brings the kind %s (%s)", part.Ref(), part.GetKind(), part.GetAPIVersion()).
				WithHint("give its CRD, or the HelmRelease that has it, the annotation %s: \"true\"; or take that annotation out of %s", precede.Annotation, part.File))
		}
	}
	changes, err := p.planApply(ctx, "Apply the custom resources that precede Flux", parts)
	if len(changes) == 0 {
		return nil, errors.Join(append(errs, err)...)
	}
	served := plan.Plan{{Apply: func(ctx plan.WriteContext) error {
		for _, part := range parts {
			if err := p.Cluster.AwaitKind(ctx, part.GetAPIVersion(), part.GetKind()); err != nil {
				return err
			}
		}
		return nil
	}}}
	return plan.Sequence(served, changes), errors.Join(append(errs, err)...)
}

// planApply creates the parts that are missing, and mends those that differ until Flux runs.
func (p *planner) planApply(ctx context.Context, title string, parts []precede.Part) (plan.Plan, error) {
	objects := make([]*unstructured.Unstructured, len(parts))
	for i, part := range parts {
		objects[i] = part.Unstructured
	}
	present, err := p.Cluster.GetAll(ctx, objects)
	if err != nil {
		return nil, err
	}
	var needed []*unstructured.Unstructured
	var errs []error
	for i, part := range parts {
		if present[i] == nil || !p.Live.Syncing() && !kube.ManagedByFlux(present[i]) && !isOnlyCreated(part.Object) {
			needed, errs = append(needed, part.Unstructured), append(errs, checkIsComplete(p.Tree(), part.Object, part.Object.Object))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return change.Apply(ctx, p.Snapshot, title, needed...)
}

// isOnlyCreated reports whether git tells Flux to leave an object alone once it exists.
func isOnlyCreated(object *tree.Object) bool {
	return slices.Contains([]string{"IfNotPresent", "Ignore"}, object.GetAnnotations()[flux.KustomizeGroup+"/ssa"])
}

var variable = regexp.MustCompile(`\$\{(\w+)\}|ENC\[AES256_GCM,`)

// checkIsComplete refuses content of an object that still has ciphertext, or a
// variable with no value. Flux would wait for those, and so must not be forestalled.
func checkIsComplete(t *tree.Tree, object *tree.Object, content any) error {
	text, _ := json.Marshal(content) // It came from JSON.
	for _, match := range variable.FindAllSubmatch(text, -1) {
		name := string(match[1])
		switch {
		case name == "" && (object.Sealed || object.Substituted):
			return report.Errorf(report.Refused, "%s is to go in before Flux, but a part of it is not decrypted", object.Ref()).
				WithHint("pass its key with --age-key-file or --sops-pgp-key-file, and check that %s has spec.decryption", object.Owner.Ref)
		case isUnset(t, name):
			return report.Errorf(report.Refused, "%s is to go in before Flux, but one of its variables has no value yet", object.Ref()).
				WithDetails("in "+object.File).
				WithHint("commit the ConfigMap or Secret that %s takes it from, or pass that with --seed", object.Owner.Ref)
		}
	}
	return nil
}

// isUnset tells a variable that has stayed from an escaped one, as a script has.
func isUnset(t *tree.Tree, name string) bool {
	return slices.ContainsFunc(t.Objects(), func(object *tree.Object) bool {
		return slices.Contains(object.Variables, name) && slices.ContainsFunc(object.Owner.Problems, func(problem tree.Problem) bool {
			return problem.Kind == tree.UnknownVariable || problem.Kind == tree.UnsetVariable
		})
	})
}
