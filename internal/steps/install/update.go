package install

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// CompareWithGit holds the options against the operator and the Flux that git defines.
func (w Wanted) CompareWithGit() pipeline.Step {
	return pipeline.Funcs{Edits: w.compareWithGit}
}

func (w Wanted) compareWithGit(ctx context.Context, e pipeline.Editor) error {
	if !e.Tree().DefinesFlux() {
		return nil
	}
	operatorErr := conflict.Settle(e.Draft, e.Update, func() ([]conflict.Conflict, error) { return w.operatorConflicts(e.Snapshot), nil })
	if w.upgradesRunningFlux(e.Snapshot) {
		// An operator can install only what it ships, so it moves first.
		e.Draft.Split()
	}
	return errors.Join(operatorErr, conflict.Settle(e.Draft, e.Update, func() ([]conflict.Conflict, error) { return w.instanceConflicts(ctx, e.Snapshot) }))
}

func (w Wanted) upgradesRunningFlux(s *pipeline.Snapshot) bool {
	before := s.Before()
	_, fluxOwnsOperator := before.FindRelease(flux.Operator)
	return s.Update && s.Live.Running() && before.Instance != nil && fluxOwnsOperator &&
		w.fluxVersion() != "" && !versions.Equal(w.fluxVersion(), before.FluxVersion())
}

// AwaitOperatorUpgrade has to come before the commit that upgrades a running
// Flux. It waits until Flux has moved the operator to git's version.
func (w Wanted) AwaitOperatorUpgrade(s *pipeline.Snapshot) plan.Plan {
	release, _ := s.Tree().FindRelease(flux.Operator)
	if !w.upgradesRunningFlux(s) || !versions.Differs(release.Version, s.Live.OperatorVersion()) {
		return nil
	}
	ref := release.Object.Ref()
	return plan.Plan{{Title: "Wait for the Flux Operator " + release.Version, Apply: func(ctx plan.WriteContext) error {
		options := wait.Options(s, ready.Flux)
		options.Instance, options.Also = false, []report.Ref{release.SourceRef, ref}
		if err := wait.Midway(ctx, s, options); err != nil {
			return err
		}
		return s.Cluster.Await(ctx, flux.HelmAPI, ref, func(present *unstructured.Unstructured) (bool, error) {
			if stalled, _ := kube.Condition(present, "Stalled"); stalled.Status == "True" {
				return false, report.Errorf(report.Failed, "the operator's upgrade failed, so Flux stays as it is: %s", stalled.Message).
					WithHint("`pilotlight status` shows the cause")
			}
			history := nested.Maps(present, "status", "history")
			return len(history) > 0 && kube.IsReady(present) && versions.Equal(nested.Text(history[0], "chartVersion"), release.Version), nil
		})
	}}}
}

func (w Wanted) operatorConflicts(s *pipeline.Snapshot) []conflict.Conflict {
	release, found := s.Tree().FindRelease(flux.Operator)
	if !found {
		return nil
	}
	wanted := w.operator
	if version := w.fluxVersion(); s.Update && wanted.Version == "" && version != "" &&
		versions.Less(release.Version, versions.Operator) && !versions.Less(versions.Flux, version) &&
		(versions.Lacks(release.Version, version) || versions.Less(versions.FluxFor(release.Version), version)) {
		wanted.Version = versions.Operator
	}
	return chart.Conflicts("the Flux Operator", release, wanted)
}

// Instance is the Flux that git defines, and the place to change it.
type Instance struct {
	manifests.InstanceSpec
	object *tree.Object
	// prefix leads from the object to the spec.
	prefix []string
	// ownRoot is set where git has a root that the instance does not generate.
	ownRoot *tree.Kustomization
}

// InstanceInGit describes a Flux of `flux bootstrap` as an instance too. What
// cannot be described is nothing that an option sets.
func InstanceInGit(s *pipeline.Snapshot) Instance {
	t := s.Tree()
	switch {
	case t.Installer != nil:
		spec := manifests.InstanceSpec{Distribution: manifests.Distribution{Version: t.FluxVersion()}}
		return Instance{InstanceSpec: spec, object: &tree.Object{File: t.Installer.File}, ownRoot: t.Root}
	case t.Instance == nil:
		spec, _ := gotk.Spec(s.Files(), t)
		return Instance{InstanceSpec: spec, object: t.Root.Definition, ownRoot: t.Root}
	}
	spec, _ := specOf(t.Instance.Unstructured)
	found := Instance{InstanceSpec: spec, object: t.Instance.Source, prefix: []string{"spec"}}
	if found.object.GetKind() == flux.HelmRelease {
		found.prefix = []string{"spec", "values", "instance"}
	}
	if t.HasOwnRoot() {
		found.ownRoot = t.Root
	}
	if len(found.Components) == 0 {
		found.Components = manifests.DefaultComponents()
	}
	return found
}

// Conflict is one that is settled by setting a field of the spec to value.
func (i Instance) Conflict(what, given, inGit string, value any, field ...string) conflict.Conflict {
	return conflict.InField(what, given, inGit, i.object, slices.Concat(i.prefix, field), value)
}

func (w Wanted) instanceConflicts(ctx context.Context, s *pipeline.Snapshot) ([]conflict.Conflict, error) {
	inGit := InstanceInGit(s)
	ofSync, err := syncConflicts(ctx, s, inGit)
	if err != nil {
		return nil, err
	}
	conflicts, err := fieldConflicts(w.instance.Spec, inGit)
	if err != nil {
		return nil, err
	}

	components := w.instance.Spec.Components
	if len(components) == 0 {
		components = sets.Union(inGit.Components, w.componentsExtra)
	} else {
		// One that the tree cannot do without is no disagreement.
		components = sets.Union(components, sets.Where(componentsFor(s.Tree()), func(name string) bool { return slices.Contains(inGit.Components, name) }))
	}
	if !sets.Equal(components, inGit.Components) {
		conflicts = append(conflicts, inGit.Conflict("Flux's components", strings.Join(components, ","), strings.Join(inGit.Components, ","), components, "components"))
	}
	for _, patch := range missingPatches(inGit.InstanceSpec, w.instance.Spec) {
		conflicts = append(conflicts, conflict.Conflict{
			What: "Flux's patches", Given: "include those of the values file", InGit: "one of them is missing", Object: inGit.object,
			Update: func(d *draft.Draft) error {
				return d.Append(inGit.object, slices.Concat(inGit.prefix, []string{"kustomize", "patches"}), patch)
			},
		})
	}

	if s.Tree().Instance == nil && len(conflicts) > 0 {
		hint := "leave the option out; or move from `flux bootstrap` to the operator, with --migrate --update"
		if s.Tree().Classic == nil {
			hint = "leave the option out, or edit the file by hand"
		}
		var errs []error
		for _, each := range conflicts {
			errs = append(errs, each.Refusal().WithHint("%s", hint))
		}
		return nil, errors.Join(errs...)
	}
	return append(ofSync, conflicts...), nil
}
