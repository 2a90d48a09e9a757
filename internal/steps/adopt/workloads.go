package adopt

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// kindRelease stands for a Helm release, which is no object.
const kindRelease = "Release"

// addWorkloads reports what runs, or installs what runs, and is not in git.
func (s *survey) addWorkloads() {
	for _, object := range s.ofKinds(slices.Concat(workloadKinds, installerKinds)...) {
		if !s.isFluxItself(object) {
			s.addIfNotInGit(object, "")
		}
	}
}

// isFluxItself reports whether `up` brings an object, whatever git says.
func (s *survey) isFluxItself(object *unstructured.Unstructured) bool {
	is := func(part *unstructured.Unstructured) bool {
		return part != nil && kube.RefOf(part) == kube.RefOf(object)
	}
	if is(s.Live.Root) { // The root that `up` writes has none of these.
		return !sets.Overlap(sets.Keys(nested.Map(object, "spec")), []string{"postBuild", "patches", "components", "images", "targetNamespace"})
	}
	isController := object.GetKind() == flux.Deployment && object.GetNamespace() == s.Live.Namespace &&
		(object.GetLabels()["app.kubernetes.io/part-of"] == "flux" || slices.Contains(slices.Collect(maps.Values(flux.ControllerOf)), object.GetName()))
	return isController || is(s.Live.Source) || is(s.Live.Operator())
}

func (s *survey) addIfNotInGit(object *unstructured.Unstructured, consequence string) {
	switch ref := kube.RefOf(object); {
	case s.Tree().Counterpart(object) != nil, s.controllerOf(object) != "", s.find(ref) != nil:
	case programOf(object) == "":
		s.add(ref, report.Manual, madeByHand+consequence)
	case programOf(object) == "kustomize-controller":
		s.add(ref, report.Manual, unsureBecause(object)+consequence)
	}
}

// addOwners reports a SealedSecret, a Certificate or the like that is not in
// git, since its controller would not make the Secret again.
func (s *survey) addOwners(ctx context.Context) error {
	var stubs, products []*unstructured.Unstructured
	for _, secret := range s.objects[flux.Secret] {
		for _, owner := range secret.GetOwnerReferences() {
			stub := kube.Stub(owner.APIVersion, report.Ref{Kind: owner.Kind, Namespace: secret.GetNamespace(), Name: owner.Name})
			if _, applied := s.applierOf(stub); !applied && s.Tree().Counterpart(stub) == nil {
				stubs, products = append(stubs, stub), append(products, secret)
			}
		}
	}
	owners, err := s.Cluster.GetAll(ctx, stubs)
	for i, owner := range owners {
		if owner != nil {
			s.addIfNotInGit(owner, ", and it makes the Secret "+products[i].GetName())
		}
	}
	return err
}

// addReleases reads Helm's own records, and looks for what would install each again.
func (s *survey) addReleases() {
	t := s.Tree()
	var installed []report.Ref
	helmReleases := t.OfKind(flux.HelmGroup, flux.HelmRelease)
	for _, object := range s.objects[flux.HelmRelease] {
		helmReleases = append(helmReleases, &tree.Object{Unstructured: object})
	}
	for _, object := range helmReleases {
		release := t.Release(object)
		installed = append(installed, report.Ref{Kind: kindRelease, Namespace: release.StorageNamespace, Name: release.Name})
	}
	for _, chart := range s.objects[helmChart] {
		namespace := cmp.Or(nested.Text(chart, "spec", "targetNamespace"), chart.GetNamespace())
		installed = append(installed, report.Ref{Kind: kindRelease, Namespace: namespace, Name: chart.GetName()})
	}

	for _, record := range s.objects[flux.Secret] {
		labels := record.GetLabels()
		ref := report.Ref{Kind: kindRelease, Namespace: record.GetNamespace(), Name: labels["name"]}
		isRunning := nested.Text(record, "type") == helmStorage && labels["status"] != "superseded" && labels["status"] != "uninstalled"
		if isRunning && ref.Name != flux.Operator && !slices.Contains(installed, ref) && s.find(ref) == nil {
			s.add(ref, report.Manual, "installed with Helm by hand")
		}
	}
}
