package kube

import (
	"context"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const adminHint = "use the kubeconfig that k3s wrote, " + K3sKubeconfig + ", or another whose user is bound to cluster-admin"

// absent says whether err means that there is no such object or kind.
func absent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// Get returns nil, and no error, when the object or its kind is absent.
func (c *Client) Get(ctx context.Context, apiVersion string, ref report.Ref) (*unstructured.Unstructured, error) {
	obj := Stub(apiVersion, ref)
	switch err := c.api.Get(ctx, client.ObjectKeyFromObject(obj), obj); {
	case absent(err):
		return nil, nil
	case err != nil:
		return nil, failure("read", ref, err)
	}
	return obj, nil
}

// List returns the objects in a namespace, or in all of them if it is empty.
// A kind that is not served has none.
func (c *Client) List(ctx context.Context, apiVersion, kind, namespace string) ([]*unstructured.Unstructured, error) {
	list := emptyList(apiVersion, kind)
	switch err := c.api.List(ctx, list, client.InNamespace(namespace)); {
	case absent(err):
		return nil, nil
	case err != nil:
		return nil, failure("list", kind+" objects", err)
	}
	objects := make([]*unstructured.Unstructured, len(list.Items))
	for i := range list.Items {
		objects[i] = &list.Items[i]
	}
	return objects, nil
}

// GetAll returns the cluster's copy of each object, or nil where it has none.
func (c *Client) GetAll(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	present := make([]*unstructured.Unstructured, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, object := range objects {
		group.Go(func() (err error) {
			present[i], err = c.Get(ctx, object.GetAPIVersion(), RefOf(object))
			return err
		})
	}
	return present, group.Wait()
}

// Serves says whether the cluster knows a kind. A "no" is never cached.
func (c *Client) Serves(apiVersion, kind string) (bool, error) {
	mapping, err := c.mapping(apiVersion, kind)
	return mapping != nil, err
}

// ClusterScoped says whether a kind is served and has no namespaces.
func (c *Client) ClusterScoped(apiVersion, kind string) (bool, error) {
	mapping, err := c.mapping(apiVersion, kind)
	return mapping != nil && mapping.Scope.Name() == meta.RESTScopeNameRoot, err
}

func (c *Client) mapping(apiVersion, kind string) (*meta.RESTMapping, error) {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	mapping, err := c.api.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil && !absent(err) {
		return nil, failure("look up the kind", kind, err)
	}
	return mapping, nil
}

// Secret returns nil, and no error, when the Secret is absent.
func (c *Client) Secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	switch err := c.api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, secret); {
	case absent(err):
		return nil, nil
	case err != nil:
		return nil, failure("read", report.Ref{Kind: "Secret", Namespace: namespace, Name: name}, err)
	}
	return secret, nil
}

// RequireAdmin refuses a user who may not do everything. Flux is bound to
// cluster-admin, and nobody can grant more than they hold.
func (c *Client) RequireAdmin(ctx context.Context) error {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"},
	}}
	// A review stores nothing, but only as a dry run does the audit log say so.
	if err := c.api.Create(ctx, review, client.DryRunAll); err != nil && !apierrors.IsForbidden(err) {
		return failure("check the permissions of context", c.context, err)
	}
	if !review.Status.Allowed {
		return report.Errorf(report.Refused, "the user of context %q is not a cluster administrator", c.context).
			WithHint("%s", adminHint)
	}
	return nil
}

// discover lists what the server serves, each group in its preferred version.
func (c *Client) discover() ([]*metav1.APIResourceList, error) {
	server, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return nil, err
	}
	lists, err := server.ServerPreferredResources()
	// An aggregated API that is down, as metrics-server often is, hides only itself.
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, failure("list", "the cluster's kinds", err)
	}
	return lists, nil
}

// Resources gives the names, as a CRD has them, of what the cluster served when
// this Client first asked.
func (c *Client) Resources() (map[string]bool, error) {
	lists, err := c.discovered()
	names := map[string]bool{}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			names[resource.Name+"."+version.Group] = true
		}
	}
	return names, err
}

// Has says whether an object exists, in whichever API group has its kind.
func (c *Client) Has(ctx context.Context, ref report.Ref) (bool, error) {
	lists, err := c.discovered()
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if resource.Kind != ref.Kind {
				continue
			}
			if object, err := c.Get(ctx, list.GroupVersion, ref); err != nil || object != nil {
				return object != nil, err
			}
		}
	}
	return false, err
}
