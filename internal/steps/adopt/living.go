package adopt

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	configMap = "ConfigMap"
	node      = "Node"
	pod       = "Pod"
	// helmChart is k3s's own way to install a chart.
	helmChart = "HelmChart"
)

type kind struct{ apiVersion, name string }

var (
	adoptedKinds  = []kind{{"v1", flux.Namespace}, {"v1", flux.Secret}, {"v1", configMap}}
	workloadKinds = []kind{{"apps/v1", flux.Deployment}, {"apps/v1", "StatefulSet"}, {"apps/v1", "DaemonSet"}, {"batch/v1", "CronJob"}, {"v1", pod}}
	// installerKinds bring workloads.
	installerKinds = []kind{
		{flux.KustomizeAPI, flux.Kustomization}, {flux.HelmAPI, flux.HelmRelease}, {"helm.cattle.io/v1", helmChart},
		{flux.OperatorAPI, flux.Instance}, {flux.OperatorAPI, "ResourceSet"},
		{flux.SourceAPI, flux.GitRepository}, {flux.SourceAPI, flux.OCIRepository}, {flux.SourceAPI, flux.HelmRepository},
	}
)

// living is what a cluster has.
type living struct {
	// objects are by kind. Those that are being deleted are left out.
	objects map[string][]*unstructured.Unstructured
	// appliers has the entries of all inventories, and whose each is.
	appliers map[string]report.Ref
}

func readLiving(ctx context.Context, cluster *kube.Client, kinds []kind) (living, error) {
	lists, jobs := make([][]*unstructured.Unstructured, len(kinds)), make([]func() error, len(kinds))
	for i, each := range kinds {
		jobs[i] = func() (err error) {
			lists[i], err = cluster.List(ctx, each.apiVersion, each.name, "")
			return err
		}
	}
	err := parallel.All(jobs...)

	l := living{objects: map[string][]*unstructured.Unstructured{}, appliers: map[string]report.Ref{}}
	for i, list := range lists {
		for _, object := range list {
			if object.GetDeletionTimestamp() == nil {
				l.objects[kinds[i].name] = append(l.objects[kinds[i].name], object)
			}
			for _, entry := range nested.Maps(object, "status", "inventory", "entries") {
				l.appliers[nested.Text(entry, "id")] = kube.RefOf(object)
			}
		}
	}
	return l, err
}

func (l living) ofKinds(kinds ...kind) (objects []*unstructured.Unstructured) {
	for _, each := range kinds {
		objects = append(objects, l.objects[each.name]...)
	}
	return objects
}

// applierOf goes by the inventories, since a copy made by hand keeps Flux's labels.
func (l living) applierOf(object *unstructured.Unstructured) (report.Ref, bool) {
	applier, found := l.appliers[strings.Join([]string{object.GetNamespace(), object.GetName(), object.GroupVersionKind().Group, object.GetKind()}, "_")]
	return applier, found
}
