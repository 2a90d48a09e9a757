package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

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
