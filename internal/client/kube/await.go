package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// CRDVersion is the apiVersion of a CustomResourceDefinition.
const CRDVersion = "apiextensions.k8s.io/v1"

// Await calls done with the object as it is, and again after each change,
// until done returns true or an error. While the object or its kind is absent,
// done gets nil. If ctx ends first, the error wraps ctx's.
func (c *Client) Await(ctx context.Context, apiVersion string, ref report.Ref, done func(*unstructured.Unstructured) (bool, error)) error {
	watches := retry.Policy{FirstPause: 50 * time.Millisecond, LongestPause: 500 * time.Millisecond}
	return poll(ctx, watches, ref, func() (bool, error) { return c.follow(ctx, apiVersion, ref, done) })
}

// poll calls done until that returns true or an error.
func poll(ctx context.Context, pace retry.Policy, ref report.Ref, done func() (bool, error)) (err error) {
	stopped := pace.Do(ctx, func() (bool, time.Duration) {
		var finished bool
		finished, err = done()
		return !finished && err == nil, 0
	})
	if stopped != nil {
		return failure("finish waiting for", ref, stopped)
	}
	return err
}

// follow is one list and one watch. It returns false when the watch is cut or
// the kind is not served.
func (c *Client) follow(ctx context.Context, apiVersion string, ref report.Ref, done func(*unstructured.Unstructured) (bool, error)) (bool, error) {
	only := []client.ListOption{client.InNamespace(ref.Namespace), client.MatchingFields{"metadata.name": ref.Name}}
	list := emptyList(apiVersion, ref.Kind)
	if err := c.api.List(ctx, list, only...); absent(err) {
		return done(nil)
	} else if err != nil {
		return false, failure("finish waiting for", ref, err)
	}
	var current *unstructured.Unstructured
	if len(list.Items) > 0 {
		current = &list.Items[0]
	}
	if finished, err := done(current); finished || err != nil {
		return finished, err
	}

	since := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
	changes, err := c.api.Watch(ctx, emptyList(apiVersion, ref.Kind), append(only, since)...)
	if err != nil {
		return false, nil // the next list reports a fault that lasts
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		switch change.Type {
		case watch.Added, watch.Modified:
			current, _ = change.Object.(*unstructured.Unstructured)
		case watch.Deleted:
			current = nil
		default:
			return false, nil
		}
		if finished, err := done(current); finished || err != nil {
			return finished, err
		}
	}
	return false, nil
}

// AwaitCRD returns once objects of the named CRD's kind can be written.
func (c *Client) AwaitCRD(ctx context.Context, name string) error {
	ref := report.Ref{Kind: "CustomResourceDefinition", Name: name}
	var apiVersion, kind string
	err := c.Await(ctx, CRDVersion, ref, func(crd *unstructured.Unstructured) (bool, error) {
		if established, _ := Condition(crd, "Established"); established.Status != metav1.ConditionTrue {
			return false, nil
		}
		apiVersion, kind = KindOf(crd)
		return crd.GetDeletionTimestamp() == nil, nil
	})
	if err != nil || apiVersion == "" {
		return err
	}
	return c.AwaitKind(ctx, apiVersion, kind)
}

// AwaitKind returns once the cluster serves a kind.
func (c *Client) AwaitKind(ctx context.Context, apiVersion, kind string) error {
	return poll(ctx, discoveryPolls, report.Ref{Kind: "kind", Name: kind}, func() (bool, error) { return c.Serves(apiVersion, kind) })
}

// KindOf returns the kind that a CRD defines, at its storage version or else
// another that is served. The apiVersion is empty if none is.
func KindOf(crd *unstructured.Unstructured) (apiVersion, kind string) {
	group := nested.Text(crd.Object, "spec", "group")
	kind = nested.Text(crd.Object, "spec", "names", "kind")
	for _, version := range nested.Maps(crd, "spec", "versions") {
		if name, _ := version["name"].(string); version["served"] == true && (apiVersion == "" || version["storage"] == true) {
			apiVersion = group + "/" + name
		}
	}
	return apiVersion, kind
}
