package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/pilotlight-sh/pilotlight/internal/report"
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

// RefusalOfFlux says, by a dry run, why the API server would not let
// kustomize-controller apply obj, acting as account if that has a name. It is nil
// where the server cannot judge, or the user may not ask. With secret set, it
// quotes nothing of obj.
func (c *Client) RefusalOfFlux(ctx context.Context, obj *unstructured.Unstructured, account report.Ref, secret bool) error {
	desired, err := normalized(obj)
	if err != nil {
		if secret {
			return errors.New("a value has the wrong type, or needs quotes")
		}
		return err
	}
	api := client.Client(c.api)
	if account.Name != "" {
		config := c.RESTConfig()
		config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + account.Namespace + ":" + account.Name}
		if api, err = client.New(config, client.Options{Mapper: c.api.RESTMapper()}); err != nil {
			return err
		}
	}
	// A webhook that is down gives no verdict, however long it is waited for.
	err = api.Apply(context.WithValue(ctx, noRetry{}, true), client.ApplyConfigurationFromUnstructured(desired),
		client.FieldOwner("kustomize-controller"), client.ForceOwnership, client.DryRunAll)
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err): // Its namespace comes with the commit.
		if err = c.Objection(ctx, desired); err == nil {
			return nil
		}
	case account.Name != "" && apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot impersonate"):
		return c.RefusalOfFlux(ctx, obj, report.Ref{}, secret)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `User "`):
		if account.Name == "" {
			return nil
		}
		return fmt.Errorf("%s may not write it", account)
	case !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !isMalformed(err.Error()):
		return nil
	}
	if secret {
		return withoutQuotations(err)
	}
	return err
}

var mistypedField = regexp.MustCompile(`(\.[\w.]+): expected \w+`)

// withoutQuotations keeps of the API server's answer only who objects, and to which fields.
func withoutQuotations(err error) error {
	if who, _, denied := strings.Cut(err.Error(), " denied "); denied {
		return errors.New(strings.TrimSpace(who[strings.LastIndex(who, ": ")+1:]) + " denied the request")
	}
	faults := mistypedField.FindAllString(err.Error(), -1)
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok && answer.Status().Details != nil {
		for _, cause := range answer.Status().Details.Causes {
			if strings.Contains(cause.Message, "immutable") {
				faults = append(faults, cause.Field+" is immutable")
			} else if cause.Field != "" {
				faults = append(faults, cause.Field+" is not valid")
			}
		}
	}
	return errors.New(cmp.Or(strings.Join(faults, "; "), "the API server refuses it, in words that might quote a secret"))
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
