// Package change plans the writes to a cluster that many steps need. Each
// function gives an empty plan where the cluster has what is wanted already.
package change

import (
	"cmp"
	"context"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// One is a plan of a single change with a single write.
func One(title string, verb report.Verb, ref report.Ref, apply func(plan.WriteContext) error) plan.Plan {
	return plan.Plan{{Title: title, Writes: []report.Change{{Verb: verb, Ref: ref}}, Apply: apply}}
}

// Patch merges fields into an object of the cluster.
func Patch(cluster *kube.Client, title string, object *unstructured.Unstructured, fields map[string]any) plan.Plan {
	ref := kube.RefOf(object)
	return One(title, report.Update, ref, func(ctx plan.WriteContext) error {
		return cluster.MergePatch(ctx, object.GetAPIVersion(), ref, fields)
	})
}

// Apply applies those of the objects that differ from the cluster's.
func Apply(ctx context.Context, s *pipeline.Snapshot, title string, objects ...*unstructured.Unstructured) (plan.Plan, error) {
	change := &plan.Change{Title: title}
	var differing []*unstructured.Unstructured
	for _, object := range objects {
		write, err := s.Cluster.Diff(ctx, object)
		if err != nil {
			return nil, err
		}
		if write == nil {
			continue
		}
		// Thousands of lines that git already shows would bury the plan.
		if write.Verb == report.Create && len(objects) > 1 || mayHoldSecret(s.Tree(), object) {
			write.Diff = ""
		}
		change.Writes, differing = append(change.Writes, *write), append(differing, object)
	}
	if len(differing) == 0 {
		return nil, nil
	}
	change.Apply = func(ctx plan.WriteContext) error { return s.Cluster.Apply(ctx, differing...) }
	return plan.Plan{change}, nil
}

// mayHoldSecret reports whether an object that no diff masks may have a value
// from ciphertext, or from a Secret's variables.
func mayHoldSecret(t *tree.Tree, object *unstructured.Unstructured) bool {
	inGit := t.Counterpart(object)
	if inGit == nil || object.GetKind() == flux.Secret {
		return false
	}
	postBuild := inGit.Owner.Spec.PostBuild
	return inGit.Encrypted || postBuild != nil && slices.ContainsFunc(postBuild.SubstituteFrom, func(from kustomizev1.SubstituteReference) bool {
		return from.Kind == flux.Secret
	})
}

// Namespaces creates those that are missing, as they were adopted or seeded, or else bare.
// One that exists is not touched, so it keeps its labels and annotations.
func Namespaces(ctx context.Context, s *pipeline.Snapshot, names []string) (plan.Plan, error) {
	var changes plan.Plan
	for _, name := range names {
		ref := report.Ref{Kind: flux.Namespace, Name: name}
		present, err := s.Cluster.Get(ctx, "v1", ref)
		if err != nil {
			return nil, err
		}
		namespace := kube.Stub("v1", ref)
		if saved := cmp.Or(s.Seed(ref), s.Tree().AdoptedCopy(ref)); saved != nil && !saved.Sealed {
			namespace = saved.Unstructured
		}
		if present == nil {
			changes = append(changes, One("Create Namespace "+name, report.Create, ref, func(ctx plan.WriteContext) error {
				return s.Cluster.Apply(ctx, namespace)
			})...)
		}
	}
	return changes.In(plan.Namespaces), nil
}
