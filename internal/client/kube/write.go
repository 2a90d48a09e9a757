package kube

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/fluxcd/pkg/ssa"
	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// parallelWrites hides the latency of a slow disk without swamping a Pi.
	parallelWrites = 8
	// Discovery lags a new CRD by moments, and cannot be watched.
	discoveryLag = 5 * time.Second
)

var discoveryPolls = retry.Policy{FirstPause: 50 * time.Millisecond, LongestPause: 50 * time.Millisecond}

// Apply writes the objects that differ from the cluster, by server-side apply
// under FieldManager. It orders them itself: CRDs and Namespaces come first.
func (c *Client) Apply(ctx plan.WriteContext, objs ...*unstructured.Unstructured) error {
	return c.ApplyAs(ctx, FieldManager, nil, objs...)
}

// ApplyAs is Apply under another field manager. That manager first inherits
// the fields of those whose names start with one of predecessors, so that what
// they once set and objs leave out is removed.
func (c *Client) ApplyAs(ctx plan.WriteContext, manager string, predecessors []string, objs ...*unstructured.Unstructured) error {
	var opts ssa.ApplyOptions
	for _, name := range predecessors {
		opts.Cleanup.FieldManagers = append(opts.Cleanup.FieldManagers,
			ssa.FieldManager{Name: name, OperationType: metav1.ManagedFieldsOperationApply},
			ssa.FieldManager{Name: name, OperationType: metav1.ManagedFieldsOperationUpdate})
	}
	var stages [stageCount][]*unstructured.Unstructured
	for _, obj := range objs {
		desired, err := normalized(obj)
		if err != nil {
			return err
		}
		stages[stageOf(obj)] = append(stages[stageOf(obj)], desired)
	}
	for _, stage := range stages {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelWrites)
		for _, obj := range stage {
			group.Go(func() error { return c.applyOne(ctx, manager, obj, opts) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// An object may need those of earlier stages. A pod that starts before its
// account and permissions exist would crash and sit out a back-off.
const (
	stageDefinitions = iota
	stageSettings
	stageWorkloads
	stageWebhooks
	stageCount
)

func stageOf(obj *unstructured.Unstructured) int {
	switch group := obj.GroupVersionKind().Group; {
	case utils.IsCRD(obj), utils.IsNamespace(obj):
		return stageDefinitions
	case group == "apps", group == "batch", obj.GetKind() == "Pod":
		return stageWorkloads
	case group == "admissionregistration.k8s.io":
		return stageWebhooks
	}
	return stageSettings
}

func (c *Client) applyOne(ctx context.Context, manager string, obj *unstructured.Unstructured, opts ssa.ApplyOptions) error {
	var err error
	start := time.Now()
	_ = discoveryPolls.Do(ctx, func() (bool, time.Duration) { // The server's error says more than ctx's.
		_, err = c.applier(manager).Apply(ctx, obj, opts)
		return err != nil && kindMissing(err) && time.Since(start) <= discoveryLag, 0
	})
	if err != nil {
		return writeFailure("apply", RefOf(obj), err)
	}
	if utils.IsCRD(obj) {
		return c.AwaitCRD(ctx, obj.GetName())
	}
	return nil
}

// kindMissing tells a kind that is not served from a namespace that is missing.
func kindMissing(err error) bool {
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
		details := answer.Status().Details
		return details == nil || details.Kind != "namespaces"
	}
	return meta.IsNoMatchError(err)
}

// applier has no status poller, since waiting is done by watches.
func (c *Client) applier(manager string) *ssa.ResourceManager {
	return ssa.NewResourceManager(c.api, nil, ssa.Owner{Field: manager})
}

// normalized returns a copy in the form that server-side apply tracks well:
// above all, a Secret's stringData becomes data.
func normalized(obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// Unlike DeepCopy, a trip through JSON accepts any Go value, such as an int.
	desired := &unstructured.Unstructured{}
	text, err := json.Marshal(obj.Object)
	if err == nil {
		err = desired.UnmarshalJSON(text)
	}
	if err != nil {
		return nil, report.Errorf(report.Failed, "%s is not a Kubernetes object", RefOf(obj)).
			WithHint("give it an apiVersion, a kind and a name")
	}
	if utils.IsSecret(desired) {
		if _, err := normalize.FromUnstructured(desired); err != nil {
			return nil, report.Errorf(report.Refused, "%s is not a valid Secret", RefOf(obj)).
				WithHint("quote every value under stringData, and use base64 under data")
		}
	}
	if err := normalize.UnstructuredList([]*unstructured.Unstructured{desired}); err != nil {
		return nil, writeFailure("apply", RefOf(obj), err)
	}
	return desired, nil
}

// Create makes an object, and leaves one that exists as it is. Unlike Apply it
// keeps any text exact, since the server does not read its JSON as YAML.
func (c *Client) Create(ctx plan.WriteContext, obj *unstructured.Unstructured) error {
	if err := c.api.Create(ctx, obj.DeepCopy(), client.FieldOwner(FieldManager)); err != nil && !apierrors.IsAlreadyExists(err) {
		return writeFailure("create", RefOf(obj), err)
	}
	return nil
}

// MergePatch changes an object that exists, by a JSON merge patch. If it does
// not exist, the error satisfies apierrors.IsNotFound.
func (c *Client) MergePatch(ctx plan.WriteContext, apiVersion string, ref report.Ref, patch any) error {
	return c.MergePatchAs(ctx, FieldManager, apiVersion, ref, patch)
}

// MergePatchAs is MergePatch under another field manager.
func (c *Client) MergePatchAs(ctx plan.WriteContext, manager, apiVersion string, ref report.Ref, patch any) error {
	body, err := json.Marshal(patch)
	if err == nil {
		err = c.api.Patch(ctx, Stub(apiVersion, ref), client.RawPatch(types.MergePatchType, body), client.FieldOwner(manager))
	}
	if err != nil {
		return writeFailure("change", ref, err)
	}
	return nil
}

// Delete asks for the removal of an object and its dependents, and does not
// wait for it. An object that is already gone is no error.
func (c *Client) Delete(ctx plan.WriteContext, apiVersion string, ref report.Ref) error {
	err := c.api.Delete(ctx, Stub(apiVersion, ref), client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err != nil && !absent(err) {
		return failure("delete", ref, err)
	}
	return nil
}

func writeFailure(action string, ref report.Ref, err error) error {
	if dryRun, ok := errors.AsType[*ssaerrors.DryRunErr](err); ok {
		err = dryRun.Unwrap() // its own words would name the object a second time
	}
	if ref.Kind == "Secret" {
		err = withoutValues(err)
	}
	return failure(action, ref, err)
}
