package kube

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// RefOf names obj.
func RefOf(obj *unstructured.Unstructured) report.Ref {
	return report.Ref{Kind: obj.GetKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// ManagedByFlux says whether a Kustomization or a HelmRelease has labelled obj as its own.
func ManagedByFlux(obj metav1.Object) bool {
	labels := obj.GetLabels()
	return labels[flux.KustomizeGroup+"/name"] != "" || labels[flux.HelmGroup+"/name"] != ""
}

// Condition returns the status condition of that type. A nil obj has none.
func Condition(obj *unstructured.Unstructured, conditionType string) (metav1.Condition, bool) {
	for _, fields := range nested.Maps(obj, "status", "conditions") {
		if fields["type"] == conditionType {
			var condition metav1.Condition
			err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &condition)
			return condition, err == nil
		}
	}
	return metav1.Condition{}, false
}

// IsReady says whether obj is Ready, and not merely was before its last change.
func IsReady(obj *unstructured.Unstructured) bool {
	ready, ok := Condition(obj, "Ready")
	if !ok || ready.Status != metav1.ConditionTrue {
		return false
	}
	if ready.ObservedGeneration != 0 {
		return ready.ObservedGeneration == obj.GetGeneration()
	}
	observed, tracked, _ := unstructured.NestedInt64(obj.Object, "status", "observedGeneration")
	return !tracked || observed == obj.GetGeneration()
}

// IsFailing says whether obj is known not to be Ready.
func IsFailing(obj *unstructured.Unstructured) bool {
	ready, _ := Condition(obj, "Ready")
	return ready.Status == metav1.ConditionFalse
}

// IsBuiltInNamespace says whether every cluster has the namespace.
func IsBuiltInNamespace(name string) bool {
	return slices.Contains([]string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}, name)
}

// DataOf gives nil for a nil Secret.
func DataOf(secret *corev1.Secret) map[string][]byte { return cmp.Or(secret, &corev1.Secret{}).Data }

// Annotations is the merge patch that sets them.
func Annotations(annotations map[string]string) map[string]any {
	return map[string]any{"metadata": map[string]any{"annotations": annotations}}
}

// Stub is an object that has only its identity.
func Stub(apiVersion string, ref report.Ref) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(apiVersion)
	obj.SetKind(ref.Kind)
	obj.SetNamespace(ref.Namespace)
	obj.SetName(ref.Name)
	return obj
}

func emptyList(apiVersion, kind string) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(apiVersion)
	list.SetKind(kind + "List")
	return list
}
