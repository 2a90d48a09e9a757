package kube

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

// Share makes manager a second owner of the fields in obj, so that they stay
// when their first owner is dropped. Unlike Apply, it writes even though no
// value changes, and it never overrides one that has.
func (c *Client) Share(ctx plan.WriteContext, manager string, obj *unstructured.Unstructured) error {
	if err := c.api.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj.DeepCopy()), client.FieldOwner(manager)); err != nil {
		return writeFailure("apply", RefOf(obj), err)
	}
	return nil
}
