package ready

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// fieldManager owns the request annotations. kustomize-controller and the
	// operator take over the fields of managers named kubectl* or flux*, and
	// would remove the annotations again with a write of their own.
	fieldManager = "pilotlight"
	pageSize     = 250
	// callTimeout leaves room for an API server on a slow SD card.
	callTimeout = time.Minute
)

// api is all that this package asks of the API server.
type api struct {
	whole dynamic.Interface
	names metadata.Interface
}

func connect(cfg *rest.Config) (*api, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.Timeout = 0 // it would cut every watch
	cfg.QPS = -1    // there is one call for each kind, and requests go one by one
	cfg.WarningHandlerWithContext = rest.NoWarnings{}
	client, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return nil, unreadable(report.Failed, err)
	}
	a := &api{}
	if a.whole, err = dynamic.NewForConfigAndClient(cfg, client); err == nil {
		a.names, err = metadata.NewForConfigAndClient(cfg, client)
	}
	if err != nil {
		return nil, unreadable(report.Failed, err)
	}
	return a, nil
}

// listing is the objects of one kind, and the place to watch them from.
type listing struct {
	objects  map[report.Ref]*object
	resource schema.GroupVersionResource
	version  string
}

// read takes a fresh copy of the given kinds.
func (a *api) read(ctx context.Context, wanted []*kind) (cluster, error) {
	crds, err := a.list(ctx, crdKind)
	if err != nil {
		return nil, unreadable(report.Failed, err)
	}
	var mu sync.Mutex
	c, served := cluster{kindCRD: crds.objects}, cluster{kindCRD: crds.objects}
	var group errgroup.Group
	for _, k := range wanted {
		group.Go(func() error {
			var l listing
			var err error
			if k.controller == "" || served.serves(k) {
				l, err = a.list(ctx, k)
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil || apierrors.IsNotFound(err) {
				c[k.name] = l.objects
			} else if k.essential() || !denied(err) {
				return unreadable(report.Failed, err)
			}
			return nil
		})
	}
	return c, group.Wait()
}

// list reads the newest version of k that is served.
func (a *api) list(ctx context.Context, k *kind) (l listing, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, version := range k.versions {
		l = listing{objects: map[report.Ref]*object{}, resource: schema.GroupVersionResource{Group: k.group, Version: version, Resource: k.resource}}
		if err = a.fill(ctx, k, &l); !apierrors.IsNotFound(err) {
			break
		}
	}
	return l, err
}

func (a *api) fill(ctx context.Context, k *kind, l *listing) error {
	opts := metav1.ListOptions{FieldSelector: k.fields, LabelSelector: k.labels, Limit: pageSize}
	for {
		var page interface {
			runtime.Object
			metav1.ListInterface
		}
		var err error
		if k.parse == nil {
			page, err = a.names.Resource(l.resource).List(ctx, opts)
		} else {
			page, err = a.whole.Resource(l.resource).List(ctx, opts)
		}
		if err != nil {
			return err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			whole, err := meta.Accessor(item)
			if err == nil {
				o := k.reduce(whole)
				l.objects[o.ref] = o
			}
			return err
		})
		if l.version, opts.Continue = page.GetResourceVersion(), page.GetContinue(); err != nil || opts.Continue == "" {
			return err
		}
	}
}

func (a *api) watch(ctx context.Context, k *kind, l listing) (watch.Interface, error) {
	opts := metav1.ListOptions{FieldSelector: k.fields, LabelSelector: k.labels, ResourceVersion: l.version}
	if k.parse == nil {
		return a.names.Resource(l.resource).Watch(ctx, opts)
	}
	return a.whole.Resource(l.resource).Watch(ctx, opts)
}

// reduce keeps what matters of an item.
func (k *kind) reduce(item metav1.Object) *object {
	o := &object{ref: report.Ref{Kind: k.name, Namespace: item.GetNamespace(), Name: item.GetName()}, created: item.GetCreationTimestamp().Time}
	o.owner, o.optional = flux.AppliedBy(item.GetLabels()), whyOptional(item)
	o.derived = metav1.GetControllerOf(item) != nil || item.GetAnnotations()["helm.sh/hook"] != ""
	if k.name == kindSecret || k.name == kindConfigMap {
		o.changed = DataChanged(item)
	}
	if u, ok := item.(*unstructured.Unstructured); ok {
		k.parse(o, u)
	}
	return o
}

// annotate asks for a reconciliation as `flux reconcile` does. With reset, a
// HelmRelease also forgets that it has used up its retries.
func (a *api) annotate(ctx context.Context, resource schema.GroupVersionResource, ref report.Ref, reset bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	token := time.Now().Format(time.RFC3339Nano)
	annotations := map[string]string{requestAnnotation: token}
	if reset {
		annotations[resetAnnotation] = token
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}})
	if err != nil {
		return err
	}
	_, err = a.names.Resource(resource).Namespace(ref.Namespace).
		Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}
