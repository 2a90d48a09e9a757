package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// The API server loads policies once a second, and says so nowhere.
	probeInterval = 100 * time.Millisecond
	probePatience = time.Minute
)

var (
	// probe is a Secret that only dry runs name.
	probe = report.Ref{Kind: kindSecret, Namespace: metav1.NamespaceDefault, Name: Name}

	oldestKubernetes = semver.MustParse("1.36.0")
)

// marker is the object that live.RehearsalMark names.
func marker() *unstructured.Unstructured {
	mark := kube.Stub("v1", live.RehearsalMark)
	mark.Object["data"] = map[string]any{"note": "This cluster runs a rehearsal, with placeholders for its secrets. Delete the cluster when you are done."}
	return mark
}

// checkSupport refuses a cluster that cannot enforce the policies.
func checkSupport(cluster *kube.Client) error {
	served, err := cluster.Serves("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy")
	if err != nil || served && !cluster.Version().LessThan(oldestKubernetes) {
		return err
	}
	return report.Errorf(report.Refused, "a rehearsal needs the MutatingAdmissionPolicy of Kubernetes 1.36 or newer, and this cluster (%s) does not have it", cluster.Version()).
		WithHint("make the throwaway cluster with kind 0.32 or newer; your real cluster may stay as it is")
}

// AwaitInForce returns once the API server enforces these very Rules, as dry
// runs show. Every expression is evaluated for them, so a faulty one fails here.
func (r Rules) AwaitInForce(ctx context.Context, cluster *kube.Client) error {
	api, err := connect(cluster)
	if err != nil {
		return err
	}
	var fault error
	err = wait.PollUntilContextTimeout(ctx, probeInterval, probePatience, true, func(context.Context) (bool, error) {
		fault = r.checkPoliciesWork(ctx, api)
		return fault == nil, nil
	})
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return report.Errorf(report.Failed, "the API server does not enforce the rehearsal's policies, so Flux was not started").
		WithDetails(fault.Error()).
		WithHint("check that it runs the admission plugins MutatingAdmissionPolicy and ValidatingAdmissionPolicy")
}

func connect(cluster *kube.Client) (kubernetes.Interface, error) {
	config := cluster.RESTConfig()
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}

func (r Rules) checkPoliciesWork(ctx context.Context, api kubernetes.Interface) error {
	return errors.Join(r.trySecrets(ctx, api.CoreV1()), r.tryIsolation(ctx, api))
}

func (r Rules) tryIsolation(ctx context.Context, api kubernetes.Interface) error {
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: "trial"}
	pod, err := api.CoreV1().Pods(probe.Namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: Name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}, dryRun)
	if err != nil {
		return err
	}
	if !isGated(pod) || pod.Annotations[rulesAnnotation] != r.digest() {
		return errors.New("a trial Pod got no scheduling gate")
	}
	policies, policy := api.NetworkingV1().NetworkPolicies(probe.Namespace), Fence(probe.Namespace, nil, nil)
	if _, err = policies.Create(ctx, policy, dryRun); err == nil {
		return errors.New("a trial NetworkPolicy took the place of the rehearsal's")
	} else if !strings.Contains(err.Error(), fenceRefusal) {
		return err
	}
	policy.Name += "-trial"
	if policy, err = policies.Create(ctx, policy, dryRun); err == nil && len(policy.Spec.Egress) > 0 {
		return errors.New("a trial NetworkPolicy kept its rules for egress")
	}
	return err
}

func (r Rules) trySecrets(ctx context.Context, core coreclient.CoreV1Interface) error {
	meta := metav1.ObjectMeta{Name: probe.Name}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: kube.FieldManager}
	secret, err := core.Secrets(probe.Namespace).Create(ctx, &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"key": "value"}}, dryRun)
	if err != nil {
		return err
	}
	if string(secret.Data["key"]) != Placeholder || secret.Annotations[rulesAnnotation] != r.digest() {
		return errors.New("a trial Secret got no placeholder")
	}
	_, err = core.Pods(probe.Namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "probe", Image: "probe"}},
		Volumes:    []corev1.Volume{{Name: "probe", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: probe.Name}}}},
	}}, dryRun)
	switch {
	case err == nil:
		return errors.New("a trial Pod was given a credential")
	case strings.Contains(err.Error(), podRefusal) && strings.Contains(err.Error(), r.digest()):
		return nil
	}
	return err
}

// PlanCatchUp brings what an earlier rehearsal left under these Rules. Any write
// has an object admitted anew.
func (r Rules) PlanCatchUp(ctx context.Context, cluster *kube.Client) (plan.Plan, error) {
	stale, err := r.stale(ctx, cluster)
	if len(stale) == 0 {
		return nil, err
	}
	change := &plan.Change{Title: "Bring the last rehearsal's objects under the new rules"}
	for _, object := range stale {
		verb := report.Update
		if object.GetKind() == kindSecret {
			verb = report.Delete
		}
		change.Writes = append(change.Writes, report.Change{Verb: verb, Ref: kube.RefOf(object)})
	}
	touch := kube.Annotations(map[string]string{rulesAnnotation: r.digest()})
	change.Apply = func(ctx plan.WriteContext) error {
		// Flux may have added to them since the plan was made.
		stale, err := r.stale(ctx, cluster)
		for _, object := range stale {
			if object.GetKind() == kindSecret {
				err = errors.Join(err, cluster.Delete(ctx, "v1", kube.RefOf(object)))
			} else if fault := cluster.MergePatchAs(ctx, patchManager, object.GetAPIVersion(), kube.RefOf(object), touch); !apierrors.IsNotFound(fault) {
				err = errors.Join(err, fault)
			}
		}
		return err
	}
	return plan.Plan{change}, err
}

// stale lists the Secrets that may no longer be real, the NetworkPolicies that
// the cluster came with, and the objects that other Rules admitted.
// kustomize-controller is last, to restart with all in place.
func (r Rules) stale(ctx context.Context, cluster *kube.Client) ([]*unstructured.Unstructured, error) {
	all, secretsErr := cluster.List(ctx, "v1", kindSecret, "")
	all = slices.DeleteFunc(all, func(secret *unstructured.Unstructured) bool {
		return secret.GetAnnotations()[realAnnotation] == "" || slices.Contains(r.realSecrets(), kube.RefOf(secret))
	})
	policies, policiesErr := cluster.List(ctx, "networking.k8s.io/v1", kindNetworkPolicy, "")
	for _, policy := range policies {
		if egress := nested.Value[[]any](policy.Object, "spec", "egress"); len(egress) > 0 && policy.GetName() != Name {
			all = append(all, policy)
		}
	}
	objects, objectsErr := holdable(ctx, cluster)
	deployments, err := cluster.List(ctx, "apps/v1", "Deployment", "")
	for _, object := range slices.Concat(objects, deployments) {
		if digest := object.GetAnnotations()[rulesAnnotation]; digest != "" && digest != r.digest() {
			all = append(all, object)
		}
	}
	return all, errors.Join(secretsErr, policiesErr, objectsErr, err)
}

// holdable lists the cluster's objects of the kinds that can be held.
func holdable(ctx context.Context, cluster *kube.Client) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for _, k := range kinds {
		crd, err := cluster.Get(ctx, kube.CRDVersion, report.Ref{Kind: kindCRD, Name: k.Resource + "." + k.Group})
		if err != nil {
			return nil, err
		}
		if crd == nil {
			continue
		}
		apiVersion, _ := kube.KindOf(crd)
		objects, err := cluster.List(ctx, apiVersion, k.Name, "")
		if err != nil {
			return nil, fmt.Errorf("cannot see what the rehearsal holds: %w", err)
		}
		all = append(all, objects...)
	}
	return all, nil
}
