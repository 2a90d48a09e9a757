package install

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/commitguard"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

var operatorMention = regexp.MustCompile(`(?m)(chart: ["']?|charts/)flux-operator["']?\s*$`)

// DefineOperator adds the operator's HelmRelease to a tree that has an instance
// and nothing to run it. A release that the cluster has is written down as it is.
func (w Wanted) DefineOperator() pipeline.Step { return pipeline.Funcs{Edits: w.defineOperator} }

func (w Wanted) defineOperator(ctx context.Context, e pipeline.Editor) error {
	t := e.Tree()
	if _, found := t.FindRelease(flux.Operator); found || t.Instance == nil || len(operatorManifests(t)) > 0 {
		return nil
	}
	if owner, err := operatorResourceSet(ctx, e.Snapshot); err != nil {
		return err
	} else if owner != "" {
		e.Say(report.Info, "the operator updates itself through the ResourceSet %s, so git gets no second definition of it", owner)
		return nil
	}
	if err := e.Draft.RefuseHidden(operatorMention); err != nil {
		return err
	}

	operator := manifests.Operator{
		Namespace:   t.Root.Namespace,
		ReleaseName: nested.Text(e.Live.Operator(), "metadata", "annotations", "meta.helm.sh/release-name"),
		Chart:       w.operator,
		FluxVersion: t.FluxVersion(),
	}
	if commitguard.IsMultitenant(t) {
		operator.ServiceAccount = flux.Operator
	}
	installed := e.Live.OperatorVersion()
	release, err := helm.New(e.Cluster).Inspect(ctx, cmp.Or(operator.ReleaseName, flux.Operator), operator.Namespace)
	if err != nil {
		return err
	}
	if release != nil && release.Status != helm.Uninstalled {
		installed, _, _ = strings.Cut(release.ChartVersion, "+")
		if operator.Values = release.Values; operator.Values == nil {
			operator.Values = map[string]any{}
		}
	}
	if err := refusePlaintext(e.Snapshot, "the operator's Helm release", operator.Values); err != nil {
		return err
	}
	if !versions.Lacks(installed, operator.FluxVersion) {
		operator.Chart.Version = cmp.Or(operator.Chart.Version, installed)
	}
	content, err := operator.Render()
	if err != nil {
		return err
	}
	e.Draft.Because("Let Flux manage the operator's Helm release")
	return addFluxFile(e, "flux-operator.yaml", content)
}

// operatorManifests are the operator's objects, where git has them without Helm.
func operatorManifests(t *tree.Tree) []*tree.Object {
	deployment := t.Find("apps", flux.Deployment, t.Root.Namespace, flux.Operator)
	if deployment == nil {
		return nil
	}
	return sets.Where(t.Objects(), func(object *tree.Object) bool {
		return object.File == deployment.File || object.GetLabels()[flux.NameLabel] == flux.Operator ||
			object.GetKind() == flux.CRD && strings.HasSuffix(object.GetName(), flux.OperatorGroup)
	})
}

// operatorResourceSet names the ResourceSet whose Kustomization applies the
// operator, as `flux-operator install` arranges, or gives "".
func operatorResourceSet(ctx context.Context, s *pipeline.Snapshot) (string, error) {
	applier := flux.ApplierOf(s.Live.Operator())
	if applier.Name == "" {
		return "", nil
	}
	kustomization, err := s.Cluster.Get(ctx, flux.KustomizeAPI, applier)
	return nested.Text(kustomization, "metadata", "labels", flux.ResourceSetLabel), err
}
