package install

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// StartFlux starts the Flux that git defines, or mends what is left of it.
func (w Wanted) StartFlux() pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		changes, err := w.planFlux(ctx, s)
		return changes.In(plan.Flux), err
	}}
}

func (w Wanted) planFlux(ctx context.Context, s *pipeline.Snapshot) (installation plan.Plan, err error) {
	switch t := s.Tree(); {
	case !t.DefinesFlux():
		return nil, nil
	case t.Instance != nil:
		installation, err = w.planInstance(ctx, s)
	case t.Classic != nil:
		installation, err = planClassic(ctx, s)
	default:
		installation, err = planInstaller(ctx, s)
	}
	root, rootErr := planRoot(ctx, s, installation)
	return plan.Sequence(installation, root), errors.Join(err, rootErr)
}

// planInstance does not wait for the operator's readiness probe: the instance
// only needs its CRD, and the operator finds it the moment that it starts.
func (w Wanted) planInstance(ctx context.Context, s *pipeline.Snapshot) (changes plan.Plan, err error) {
	switch instance, present := s.Tree().Instance, s.Live.Instance; {
	case instance.Source.GetKind() == flux.HelmRelease:
		changes, err = w.planRelease(ctx, s, "the FluxInstance", s.Tree().Release(instance.Source))
	case present == nil || !kube.ManagedByFlux(present) || !s.Live.Syncing() || !sameAccess(present, instance.Unstructured):
		changes, err = change.Apply(ctx, s, "Apply the FluxInstance", instance.Unstructured)
	}
	if len(changes) > 0 {
		return afterCRDs(s, changes, flux.InstanceCRD), err
	}
	instanceRepair, instanceErr := planInstanceRepair(s)
	releaseRepair, releaseErr := planReleaseRepair(ctx, s)
	return plan.Sequence(instanceRepair, releaseRepair), errors.Join(err, instanceErr, releaseErr)
}

// afterCRDs makes changes wait until the kinds that they write are served.
func afterCRDs(s *pipeline.Snapshot, changes plan.Plan, crds ...string) plan.Plan {
	for _, each := range changes {
		apply := each.Apply
		each.Apply = func(ctx plan.WriteContext) error {
			for _, crd := range crds {
				if err := s.Cluster.AwaitCRD(ctx, crd); err != nil {
					return err
				}
			}
			return apply(ctx)
		}
	}
	return changes
}

// sameAccess compares how two instances reach git. Flux cannot fetch the commit
// that tells it how to fetch.
func sameAccess(a, b *unstructured.Unstructured) bool {
	return !slices.ContainsFunc([]string{"url", "pullSecret", "provider"}, func(field string) bool {
		return nested.Text(a, "spec", "sync", field) != nested.Text(b, "spec", "sync", field)
	})
}

// planClassic recovers a `flux bootstrap` repository from its own files.
func planClassic(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	if s.Live.Instance != nil {
		s.Warn("the Flux Operator runs this cluster, but git still has the files of `flux bootstrap`", "finish the move with `pilotlight up --migrate`")
		return nil, nil
	}
	s.Say(report.Info, "git defines Flux as `flux bootstrap` does, and it is run that way; `pilotlight up --migrate` moves it to the operator")
	t := s.Tree()
	companions := sets.Where(gotk.Companions(t), func(object *tree.Object) bool {
		return !object.Sealed && object.GetAPIVersion() == "v1" && object.GetNamespace() == t.Root.Namespace
	})
	return planObjects(ctx, s, "Install Flux from "+t.Classic.Dir, slices.Concat(gotk.Objects(t), companions)...)
}

// planObjects applies the objects of the tree that Flux cannot apply by itself:
// those that are missing and, while it does not run, those that differ.
func planObjects(ctx context.Context, s *pipeline.Snapshot, title string, inGit ...*tree.Object) (plan.Plan, error) {
	objects := tree.Unwrap(inGit...)
	present, err := s.Cluster.GetAll(ctx, objects)
	if err != nil {
		return nil, err
	}
	var needed []*unstructured.Unstructured
	for i, object := range objects {
		seededElsewhere := object.GetKind() == flux.Namespace && object.GetName() == s.Tree().Root.Namespace
		if !seededElsewhere && (present[i] == nil || !s.Live.Syncing()) {
			needed = append(needed, object)
		}
	}
	return change.Apply(ctx, s, title, needed...)
}
