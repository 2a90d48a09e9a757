package kube

import (
	"context"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Objection says, by a dry run, what the API server has against obj itself. It
// is nil where the server cannot judge, as for a kind that is yet to be defined.
func (c *Client) Objection(ctx context.Context, obj *unstructured.Unstructured) error {
	try := func(namespace string) error {
		trial := obj.DeepCopy()
		trial.SetNamespace(namespace)
		return c.api.Apply(ctx, client.ApplyConfigurationFromUnstructured(trial), client.FieldOwner(FieldManager), client.ForceOwnership, client.DryRunAll)
	}
	err := try(obj.GetNamespace())
	if apierrors.IsNotFound(err) && obj.GetNamespace() != "" {
		err = try("default") // Its own namespace comes with it.
	}
	if err == nil || !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !isMalformed(err.Error()) {
		return nil
	}
	if obj.GetKind() == "Secret" {
		return withoutValues(err)
	}
	return err
}

var silentWebhook = regexp.MustCompile(webhookDown + ` "([^"]+)": (.*)`)

// SilentWebhook has the API server admit pod in a dry run, and names the webhook
// that it could not call, if any, with the reason.
func (c *Client) SilentWebhook(ctx context.Context, pod *corev1.Pod) (name, reason string) {
	if err := c.api.Create(context.WithValue(ctx, noRetry{}, true), pod, client.DryRunAll); err != nil {
		if match := silentWebhook.FindStringSubmatch(err.Error()); match != nil {
			return match[1], match[2]
		}
	}
	return "", ""
}
