package install

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// addMissingSource commits the GitRepository of a root that git has without one.
func addMissingSource(ctx context.Context, e pipeline.Editor) error {
	root := e.Tree().Root
	if root.Definition.Owner == nil || root.Source.Owner != nil || !e.Tree().FollowsGit() {
		return nil
	}
	var sync manifests.Sync
	if present := e.Live.Source; present != nil && kube.RefOf(present) == root.Source.Ref() {
		access := flux.AccessOf(present)
		sync.URL, sync.PullSecret = access.URL, access.PullSecret
	}
	if err := pointAtRepository(ctx, e.Snapshot, &sync); err != nil {
		return err
	}
	sync.Name = root.Source.GetName()
	content, err := sync.RenderSource(root.Source.GetNamespace())
	if err != nil {
		return err
	}
	e.Draft.Because("Add the source that " + root.String() + " reads")
	return addFluxFile(e, "source.yaml", content)
}

// followOwnSource gives a new root the address and the login with which git's
// own source reads this repository. If the two share a name, the operator
// replaces git's, so it is told every setting.
func followOwnSource(t *tree.Tree, spec *manifests.InstanceSpec) error {
	if t.Root.Source.Owner != nil {
		root := kube.Stub(flux.KustomizeAPI, t.Root.Ref)
		return gotk.DescribeSync(spec, t.Root.Source.Unstructured, root)
	}
	for _, k := range t.Kustomizations[1:] {
		if !k.External && k.Source.GetKind() == flux.GitRepository && k.Source.Owner != nil && k.Source.GetNamespace() == t.Root.Namespace {
			access := flux.AccessOf(k.Source.Unstructured)
			spec.Sync.URL, spec.Sync.PullSecret = access.URL, access.PullSecret
			break
		}
	}
	return nil
}

// refuseRootlessInstaller keeps the operator from fighting over Flux with what git has.
func refuseRootlessInstaller(s *pipeline.Snapshot) error {
	installer := s.Tree().Installer
	if installer == nil {
		return nil
	}
	return report.Errorf(report.Refused, "%s installs Flux from %s, but git has no root that applies %s", installer.File, installer.Name, s.Path).
		WithHint("commit a Flux Kustomization with that path in %s, or remove that installation, and pilotlight adds the Flux Operator", s.FluxFolder())
}

// planInstaller starts a Flux that git installs in a way of its own.
func planInstaller(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	installer := s.Tree().Installer
	switch {
	case len(installer.Objects) > 0:
		return planObjects(ctx, s, "Install Flux from "+installer.Name, installer.Objects...)
	case s.Live.Has("source-controller") && s.Live.Has("kustomize-controller"):
		return nil, nil
	}
	return nil, report.Errorf(report.Refused, "%s installs Flux from %s, which pilotlight cannot read before Flux runs", installer.File, installer.Name).
		WithHint("install Flux by hand, as with `flux install`, and run the command again; or remove that from git, and pilotlight adds the Flux Operator")
}

// planRoot applies a root and a source of git's own, what that source includes,
// and those of Flux's objects that no Kustomization applies. installation comes
// before it, and may have some of them.
func planRoot(ctx context.Context, s *pipeline.Snapshot, installation plan.Plan) (plan.Plan, error) {
	const title = "Apply the root Kustomization and its source"
	t := s.Tree()
	included := tree.IncludedByRoot(t)
	var applied []*tree.Object
	var byHand []*unstructured.Unstructured
	var crds []string
	for _, object := range t.Objects() {
		kind := object.GroupVersionKind()
		switch {
		case !slices.Contains([]string{flux.SourceGroup, flux.KustomizeGroup, flux.HelmGroup}, kind.Group),
			slices.ContainsFunc(installation.Writes(), func(write report.Change) bool { return write.Ref == object.Ref() }):
			continue
		case object.ByHand:
			byHand = append(byHand, object.Unstructured)
		case t.HasOwnRoot() && (object == t.Root.Source || object == t.Root.Definition), slices.Contains(included, object):
			applied = append(applied, object)
		default:
			continue
		}
		resource, _ := meta.UnsafeGuessKindToResource(kind) // It is right for Flux's kinds.
		crds = sets.Add(crds, resource.GroupResource().String())
	}
	if s.Live.Instance != nil && t.Instance == nil {
		applied = nil // The operator runs this Flux, although git does not say so yet.
	}
	own, err := planObjects(ctx, s, title, applied...)
	if err != nil {
		return nil, err
	}
	unlisted, err := change.Apply(ctx, s, "Apply what starts Flux and no Kustomization lists", byHand...)
	return afterCRDs(s, plan.Sequence(own, unlisted), crds...), err
}
