// Package classic moves a cluster from the files of `flux bootstrap` to the Flux Operator.
package classic

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/install"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const pruneAnnotation = flux.KustomizeGroup + "/prune"

// Migrate replaces those files by a FluxInstance that describes the same Flux,
// if the user has asked for that.
func Migrate(asked bool) pipeline.Step {
	if !asked {
		return pipeline.Funcs{}
	}
	return pipeline.Funcs{Edits: replaceFiles, Plans: planTakeover}
}

func replaceFiles(_ context.Context, e pipeline.Editor) error {
	before := e.Before()
	if installer := before.Installer; installer != nil {
		return report.Errorf(report.Refused, "--migrate replaces the files of `flux bootstrap`, but %s installs Flux from %s", installer.File, installer.Name).
			WithHint("leave out --migrate, and pilotlight runs Flux as git defines it")
	}
	if before.Classic == nil {
		return nil
	}
	spec, err := gotk.Spec(e.Files(), before)
	if err != nil {
		return err
	}
	if spec.Distribution.Version == "" {
		return report.Errorf(report.Refused, "the files in %s do not say which Flux they install", before.Classic.Dir).
			WithHint("write them again with `flux install --export`")
	}

	e.Draft.Because("Move " + e.Path + " from flux bootstrap to the Flux Operator")
	if before.Instance == nil {
		// The new file comes first, so that no kustomization.yaml is ever empty.
		err = install.CommitInstance(e, manifests.Instance{Namespace: before.Root.Namespace, Spec: spec})
	}
	return errors.Join(err, gotk.Remove(e.Draft))
}

// planTakeover holds the push back until the operator runs Flux, and nothing
// that the commit removes from git can be pruned from the cluster.
func planTakeover(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	if !s.ReplacesClassicFlux() {
		return nil, nil
	}
	await := plan.Plan{{Title: "Wait until the operator has taken Flux over", Apply: func(ctx plan.WriteContext) error {
		return wait.Midway(ctx, s, wait.Options(s, ready.Flux))
	}}}
	atRisk, err := prunable(ctx, s)

	// The operator marks what it generates, and only it knows what that is. So the
	// plan lists all that may need the mark, and the result those that did.
	keep := &plan.Change{Title: "Keep what leaves git from being pruned", Writes: marksFor(atRisk)}
	keep.Apply = func(ctx plan.WriteContext) error {
		unmarked, err := prunable(ctx, s)
		keep.Writes = marksFor(unmarked)
		for _, object := range unmarked {
			ref := kube.RefOf(object)
			s.Warn(ref.String()+" leaves git with the old files, and stays in the cluster", "commit it in a file of its own if a rebuild needs it")
			// Without the second, Flux would apply the old file again and undo the first.
			marks := map[string]string{pruneAnnotation: "disabled", flux.KustomizeGroup + "/reconcile": "disabled"}
			if err := s.Cluster.MergePatch(ctx, object.GetAPIVersion(), ref, kube.Annotations(marks)); err != nil {
				return err
			}
		}
		return err
	}
	return plan.Sequence(await, plan.Plan{keep}).In(plan.Takeover), err
}

// prunable lists the cluster's objects that Flux would delete after the commit.
func prunable(ctx context.Context, s *pipeline.Snapshot) ([]*unstructured.Unstructured, error) {
	present, err := s.Cluster.GetAll(ctx, tree.Unwrap(s.Vanishing()...))
	return sets.Where(present, func(object *unstructured.Unstructured) bool {
		return object != nil && !strings.EqualFold(object.GetAnnotations()[pruneAnnotation], "disabled")
	}), err
}

func marksFor(objects []*unstructured.Unstructured) (writes []report.Change) {
	for _, object := range objects {
		writes = append(writes, report.Change{Verb: report.Update, Ref: kube.RefOf(object), Diff: "+" + pruneAnnotation + ": disabled (unless the operator has set it)\n"})
	}
	return writes
}
