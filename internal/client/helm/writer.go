package helm

import (
	"io"
	"reflect"
	"time"

	helmkube "helm.sh/helm/v3/pkg/kube"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// fieldManager is helm-controller's own. Under any other name, a field would
// stay behind when that controller, applying server-side, stops setting it.
const fieldManager = "helm-controller"

// earlierInstallers are the field managers whose settings give way to the
// chart's: Helm and its controller, Terraform, and the operator's own CLI.
var earlierInstallers = []string{"helm", "terraform-provider-helm", "kubectl-flux-operator"}

// writer is Helm's way to the cluster, with server-side apply in place of its
// creates and patches. An apply can be repeated after a lost response, and is
// the same for an object that is new, deleted or somebody else's. Its waits are
// watches that end with ctx.
type writer struct {
	*helmkube.Client
	ctx     plan.WriteContext
	cluster *kube.Client
}

func (w *writer) IsReachable() error { return nil }

// Build never downloads the OpenAPI document: server-side apply validates.
func (w *writer) Build(manifest io.Reader, _ bool) (helmkube.ResourceList, error) {
	return w.Client.Build(manifest, false)
}

// Wait is called only for CRDs, which are established once they are applied.
func (w *writer) Wait(helmkube.ResourceList, time.Duration) error { return nil }

func (w *writer) Create(resources helmkube.ResourceList) (*helmkube.Result, error) {
	return w.Update(nil, resources, false)
}

func (w *writer) UpdateThreeWayMerge(original, target helmkube.ResourceList, force bool) (*helmkube.Result, error) {
	return w.Update(original, target, force)
}

func (w *writer) Update(original, target helmkube.ResourceList, _ bool) (*helmkube.Result, error) {
	result := &helmkube.Result{} // Helm reads it only for options that are off
	objects := unstructuredOf(target)
	for _, obj := range objects {
		if err := w.makeWay(obj); err != nil {
			return result, err
		}
	}
	if err := w.cluster.ApplyAs(w.ctx, fieldManager, earlierInstallers, objects...); err != nil {
		return result, err
	}
	for _, obj := range unstructuredOf(original.Difference(target)) {
		if err := w.prune(obj); err != nil {
			return result, err
		}
	}
	return result, nil
}

// makeWay deletes a Deployment whose selector, which is immutable, is not the
// chart's. The operator's plain install.yaml has such a one.
func (w *writer) makeWay(obj *unstructured.Unstructured) error {
	if obj.GetKind() != "Deployment" {
		return nil
	}
	live, err := w.cluster.Get(w.ctx, obj.GetAPIVersion(), kube.RefOf(obj))
	if live == nil {
		return err
	}
	has := nested.Value[any](live.Object, "spec", "selector")
	wants := nested.Value[any](obj.Object, "spec", "selector")
	if wants == nil || reflect.DeepEqual(has, wants) {
		return nil
	}
	if err := w.cluster.Delete(w.ctx, obj.GetAPIVersion(), kube.RefOf(obj)); err != nil {
		return err
	}
	return w.awaitGone(obj)
}

// prune deletes an object that the new revision no longer has, unless it asks
// to be kept.
func (w *writer) prune(obj *unstructured.Unstructured) error {
	live, err := w.cluster.Get(w.ctx, obj.GetAPIVersion(), kube.RefOf(obj))
	if live == nil || live.GetAnnotations()[helmkube.ResourcePolicyAnno] == helmkube.KeepPolicy {
		return err
	}
	return w.cluster.Delete(w.ctx, obj.GetAPIVersion(), kube.RefOf(obj))
}

func (w *writer) WaitForDelete(hooks helmkube.ResourceList, _ time.Duration) error {
	for _, hook := range unstructuredOf(hooks) {
		if err := w.awaitGone(hook); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) awaitGone(obj *unstructured.Unstructured) error {
	return w.cluster.Await(w.ctx, obj.GetAPIVersion(), kube.RefOf(obj), func(live *unstructured.Unstructured) (bool, error) {
		return live == nil, nil
	})
}

func (w *writer) WatchUntilReady(hooks helmkube.ResourceList, _ time.Duration) error {
	for _, hook := range unstructuredOf(hooks) {
		if kind := hook.GetKind(); kind != "Job" && kind != "Pod" {
			continue
		}
		if err := w.cluster.Await(w.ctx, hook.GetAPIVersion(), kube.RefOf(hook), hookFinished); err != nil {
			return err
		}
	}
	return nil
}

// hookFinished judges a Job or a Pod. As in Helm, one that is gone is done.
func hookFinished(hook *unstructured.Unstructured) (bool, error) {
	if hook == nil {
		return true, nil
	}
	phase := nested.Text(hook.Object, "status", "phase")
	if failed, _ := kube.Condition(hook, "Failed"); failed.Status == metav1.ConditionTrue || phase == "Failed" {
		return false, report.Errorf(report.Failed, "the chart's hook %s failed", kube.RefOf(hook)).
			WithHint("see why with `kubectl logs -n %s %s/%s`", hook.GetNamespace(), hook.GetKind(), hook.GetName())
	}
	complete, _ := kube.Condition(hook, "Complete")
	return complete.Status == metav1.ConditionTrue || phase == "Succeeded", nil
}

// unstructuredOf unwraps what Helm's Build returns, which is always unstructured.
func unstructuredOf(resources helmkube.ResourceList) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, info := range resources {
		objects = append(objects, info.Object.(*unstructured.Unstructured))
	}
	return objects
}
