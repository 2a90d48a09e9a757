package seed

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Namespaces creates those that Flux and its Secrets need.
func Namespaces() pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		names := NamespacesOf(s)
		instanceKind := kube.Stub(kube.CRDVersion, report.Ref{Kind: flux.CRD, Name: flux.InstanceCRD})
		changes, err := planNamespaces(ctx, s, names, instanceKind)
		return append(changes, planEndOfDeletions(s, s.Live.Instance)...), err
	}}
}

// PlanNamespace is for a step that seeds a Secret of its own.
func PlanNamespace(ctx context.Context, s *pipeline.Snapshot, name string) (plan.Plan, error) {
	return planNamespaces(ctx, s, sets.Without([]string{name}, NamespacesOf(s)))
}

// planNamespaces first waits for those of them, and of more, that are terminating.
func planNamespaces(ctx context.Context, s *pipeline.Snapshot, names []string, more ...*unstructured.Unstructured) (plan.Plan, error) {
	for _, name := range names {
		more = append(more, kube.Stub("v1", report.Ref{Kind: flux.Namespace, Name: name}))
	}
	var present []*unstructured.Unstructured
	var missing, marks plan.Plan
	err := parallel.All(
		func() (err error) { present, err = s.Cluster.GetAll(ctx, more); return err },
		func() (err error) { missing, err = change.Namespaces(ctx, s, names); return err },
		func() (err error) { marks, err = planSharedMarks(ctx, s, names); return err },
	)
	return slices.Concat(planEndOfDeletions(s, present...), missing, marks.In(plan.Namespaces)), err
}

// NamespacesOf lists those that Flux and its Secrets need.
func NamespacesOf(s *pipeline.Snapshot) []string {
	t := s.Tree()
	names := []string{t.Root.Namespace}
	for _, ref := range keySecrets(s) {
		names = append(names, ref.Namespace)
	}
	for _, need := range EarlyNeeds(s) {
		names = append(names, need.Namespace)
	}
	for _, seed := range s.Seeds() {
		if seed.GetNamespace() != "" {
			names = append(names, seed.GetNamespace())
		}
	}
	if operator, found := t.FindRelease(flux.Operator); found {
		names = append(names, operator.TargetNamespace, operator.StorageNamespace)
	}
	return sets.Union(names)
}
