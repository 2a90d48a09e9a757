package uninstall

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// installation is what a cluster has of Flux and the operator. It is found by
// the marks that every installer leaves, and not through an inventory, which a
// broken cluster may have lost.
type installation struct {
	// programs are the Deployments, ReplicaSets and Pods.
	programs []*unstructured.Unstructured
	// crds define the kinds of objects.
	crds, objects []*unstructured.Unstructured
	// parts are of partKinds.
	parts    []*unstructured.Unstructured
	releases []ownRelease
}

// ownRelease is a Helm release of one of ownCharts.
type ownRelease struct {
	storage report.Ref
	// extras are its objects that the installation does not list otherwise.
	extras []*unstructured.Unstructured
}

var (
	programNames = []string{
		flux.Operator, "source-controller", "source-watcher", "kustomize-controller", "helm-controller",
		"notification-controller", "image-reflector-controller", "image-automation-controller",
	}
	// ownCharts install nothing but Flux. A chart that only includes one keeps its release.
	ownCharts = []string{flux.Operator, "flux-instance", "flux2"}

	programKinds = []metav1.TypeMeta{
		{APIVersion: "apps/v1", Kind: flux.Deployment},
		{APIVersion: "apps/v1", Kind: "ReplicaSet"},
		{APIVersion: "v1", Kind: "Pod"},
	}
	partKinds = []metav1.TypeMeta{
		{APIVersion: "v1", Kind: "Service"},
		{APIVersion: "v1", Kind: "ServiceAccount"},
		{APIVersion: "v1", Kind: "ResourceQuota"},
		{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, // source-controller's cache
		{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"},
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding"},
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole"},
	}
)

func findInstallation(ctx context.Context, cluster *kube.Client) (installation, error) {
	var found installation
	err := parallel.All(
		func() (err error) { found.programs, err = findPrograms(ctx, cluster); return err },
		func() (err error) { found.crds, found.objects, err = findKinds(ctx, cluster); return err },
		func() (err error) { found.parts, err = listWhere(ctx, cluster, partKinds, isPart); return err },
	)
	if err != nil {
		return found, err
	}
	found.releases, err = found.findReleases(ctx, cluster)
	return found, err
}

func findPrograms(ctx context.Context, cluster *kube.Client) ([]*unstructured.Unstructured, error) {
	return listWhere(ctx, cluster, programKinds, runsFlux)
}

// runsFlux judges a Pod, or the template of one, so that Pods are still found
// when their Deployment is gone. The name alone is not enough: k3s has a
// helm-controller of its own. Flux's are told their RUNTIME_NAMESPACE.
func runsFlux(object *unstructured.Unstructured) bool {
	pod := object
	if template := nested.Map(object, "spec", "template"); template != nil {
		pod = &unstructured.Unstructured{Object: template}
	}
	return slices.ContainsFunc(nested.Maps(pod, "spec", "containers"), func(container map[string]any) bool {
		image, _, _ := strings.Cut(strings.ReplaceAll(path.Base(nested.Text(container, "image")), "@", ":"), ":")
		named := slices.ContainsFunc([]string{image, pod.GetLabels()["app"], pod.GetLabels()[flux.NameLabel]}, func(name string) bool {
			return slices.Contains(programNames, name)
		})
		return named && slices.ContainsFunc(nested.Maps(container, "env"), func(variable map[string]any) bool {
			return nested.Text(variable, "name") == "RUNTIME_NAMESPACE"
		})
	})
}

// isPart does not go by part-of alone, which people put on their own objects.
// Flux's also name its namespace as their instance.
func isPart(object *unstructured.Unstructured) bool {
	labels := object.GetLabels()
	instance := labels["app.kubernetes.io/instance"]
	return labels[flux.NameLabel] == flux.Operator ||
		labels["app.kubernetes.io/part-of"] == "flux" && instance != "" && cmp.Or(object.GetNamespace(), instance) == instance
}

// findKinds returns the CRDs of Flux and the operator, and all their objects.
func findKinds(ctx context.Context, cluster *kube.Client) (crds, objects []*unstructured.Unstructured, err error) {
	crds, err = listWhere(ctx, cluster, []metav1.TypeMeta{{APIVersion: kube.CRDVersion, Kind: flux.CRD}}, func(crd *unstructured.Unstructured) bool {
		return flux.ControllerOf[nested.Text(crd, "spec", "group")] != ""
	})
	if err != nil {
		return nil, nil, err
	}
	var kinds []metav1.TypeMeta
	for _, crd := range crds {
		if apiVersion, kind := kube.KindOf(crd); apiVersion != "" {
			kinds = append(kinds, metav1.TypeMeta{APIVersion: apiVersion, Kind: kind})
		}
	}
	objects, err = listWhere(ctx, cluster, kinds, func(*unstructured.Unstructured) bool { return true })
	return crds, objects, err
}

// listWhere searches all namespaces, and keeps the order of the kinds.
func listWhere(ctx context.Context, cluster *kube.Client, kinds []metav1.TypeMeta, wanted func(*unstructured.Unstructured) bool) ([]*unstructured.Unstructured, error) {
	found := make([][]*unstructured.Unstructured, len(kinds))
	group, ctx := errgroup.WithContext(ctx)
	for i, kind := range kinds {
		group.Go(func() error {
			objects, err := cluster.List(ctx, kind.APIVersion, kind.Kind, "")
			found[i] = sets.Where(objects, wanted)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}

func (in installation) findReleases(ctx context.Context, cluster *kube.Client) ([]ownRelease, error) {
	listed := map[report.Ref]bool{}
	for _, object := range slices.Concat(in.programs, in.crds, in.objects, in.parts) {
		listed[kube.RefOf(object)] = true
	}
	var releases []ownRelease
	for _, storage := range in.releaseCandidates() {
		state, err := helm.New(cluster).Inspect(ctx, storage.Name, storage.Namespace)
		if err != nil {
			return nil, err
		}
		if state == nil || !slices.Contains(ownCharts, state.ChartName) {
			continue
		}
		extras, err := cluster.GetAll(ctx, slices.DeleteFunc(state.Objects, func(object *unstructured.Unstructured) bool {
			return listed[kube.RefOf(object)] || object.GetKind() == flux.Secret || object.GetKind() == flux.Namespace
		}))
		if err != nil {
			return nil, err
		}
		extras = slices.DeleteFunc(extras, func(live *unstructured.Unstructured) bool { return live == nil })
		releases = append(releases, ownRelease{storage, extras})
	}
	return releases, nil
}

// releaseCandidates says where Helm may keep the history of the installation's
// objects. The usual place is always among them, for an install that was cut
// short before its first object.
func (in installation) releaseCandidates() []report.Ref {
	candidates := []report.Ref{{Kind: "Release", Namespace: manifests.DefaultNamespace, Name: flux.Operator}}
	objects := map[report.Ref]*unstructured.Unstructured{}
	marked := slices.Concat(in.programs, in.crds, in.parts)
	for _, object := range in.objects {
		objects[kube.RefOf(object)] = object
		if object.GetKind() == flux.Instance {
			marked = append(marked, object)
		}
	}
	for _, object := range marked {
		marks, origin := object.GetAnnotations(), object.GetLabels()
		storage := report.Ref{Kind: "Release", Namespace: marks["meta.helm.sh/release-namespace"], Name: marks["meta.helm.sh/release-name"]}
		owner := report.Ref{Kind: flux.HelmRelease, Namespace: origin[flux.HelmGroup+"/namespace"], Name: origin[flux.HelmGroup+"/name"]}
		storage.Namespace = cmp.Or(nested.Text(objects[owner], "spec", "storageNamespace"), owner.Namespace, storage.Namespace)
		if storage.Name != "" && storage.Namespace != "" && !slices.Contains(candidates, storage) {
			candidates = append(candidates, storage)
		}
	}
	return candidates
}
