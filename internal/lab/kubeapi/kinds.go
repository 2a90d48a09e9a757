package kubeapi

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

const crdKind = "CustomResourceDefinition"

// builtIn has the kinds of each API version. One with a star has no namespace.
var builtIn = map[string]string{
	"v1": "*Namespace *Node *PersistentVolume ConfigMap Event LimitRange PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",

	"admissionregistration.k8s.io/v1": "*MutatingWebhookConfiguration *ValidatingWebhookConfiguration *MutatingAdmissionPolicy *MutatingAdmissionPolicyBinding " +
		"*ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding",
	"apiextensions.k8s.io/v1":      "*" + crdKind,
	"apiregistration.k8s.io/v1":    "*APIService",
	"apps/v1":                      "DaemonSet Deployment ReplicaSet StatefulSet",
	"authorization.k8s.io/v1":      "*SelfSubjectAccessReview",
	"autoscaling/v2":               "HorizontalPodAutoscaler",
	"batch/v1":                     "CronJob Job",
	"coordination.k8s.io/v1":       "Lease",
	"discovery.k8s.io/v1":          "EndpointSlice",
	"networking.k8s.io/v1":         "*IngressClass Ingress NetworkPolicy",
	"policy/v1":                    "PodDisruptionBudget",
	"rbac.authorization.k8s.io/v1": "*ClusterRole *ClusterRoleBinding Role RoleBinding",
	"scheduling.k8s.io/v1":         "*PriorityClass",
	"storage.k8s.io/v1":            "*StorageClass",
}

// kind is one that the server serves, in one version.
type kind struct {
	schema.GroupVersionKind
	plural     string
	namespaced bool
}

func newKind(gvk schema.GroupVersionKind, namespaced bool) kind {
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	return kind{gvk, plural.Resource, namespaced}
}

func (k kind) resource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.plural}
}

func builtInKinds() (kinds []kind) {
	for _, apiVersion := range sets.Keys(builtIn) {
		for name := range strings.FieldsSeq(builtIn[apiVersion]) {
			name, global := strings.CutPrefix(name, "*")
			kinds = append(kinds, newKind(schema.FromAPIVersionAndKind(apiVersion, name), !global))
		}
	}
	return kinds
}

// served adds the kinds of the stored CRDs to those that need none.
func (s *store) served() []kind {
	kinds := slices.Clone(s.kinds)
	for id, crd := range s.objects {
		if id.Kind != crdKind {
			continue
		}
		for _, each := range nested.Maps(crd, "spec", "versions") {
			gvk := schema.GroupVersionKind{Group: nested.Text(crd, "spec", "group"), Version: nested.Text(each, "name"), Kind: nested.Text(crd, "spec", "names", "kind")}
			if nested.Bool(each, "served") && !slices.ContainsFunc(s.kinds, func(k kind) bool { return k.GroupVersionKind == gvk }) {
				kinds = append(kinds, kind{gvk, nested.Text(crd, "spec", "names", "plural"), nested.Text(crd, "spec", "scope") != "Cluster"})
			}
		}
	}
	return kinds
}

// learn gives an object's kind, and starts to serve it if need be.
func (s *store) learn(object *unstructured.Unstructured) kind {
	for _, known := range s.served() {
		if known.GroupVersionKind == object.GroupVersionKind() {
			return known
		}
	}
	s.kinds = append(s.kinds, newKind(object.GroupVersionKind(), object.GetNamespace() != ""))
	return s.kinds[len(s.kinds)-1]
}

var errNoSuchPath = apierrors.NewGenericServerResponse(404, "get", schema.GroupResource{}, "", "", 0, false)

// discover answers the paths that describe the server, and gives nil for any other.
func (s *Server) discover(path string) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch path {
	case "version":
		parts := strings.Split(strings.TrimPrefix(s.version, "v"), ".")
		return version.Info{Major: parts[0], Minor: parts[1], GitVersion: s.version}
	case "api":
		return metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}}
	case "apis":
		return s.groups()
	}
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}}
	for _, k := range s.served() {
		if path == k.prefix() {
			list.GroupVersion = k.GroupVersion().String()
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: k.plural, Kind: k.Kind, Namespaced: k.namespaced,
				Verbs: []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"},
			})
		}
	}
	if list.GroupVersion == "" {
		return nil
	}
	return list
}

// prefix is the path under which a kind's version is served.
func (k kind) prefix() string {
	if k.Group == "" {
		return "api/" + k.Version
	}
	return "apis/" + k.GroupVersion().String()
}

func (s *store) groups() metav1.APIGroupList {
	versions := map[string][]string{}
	for _, k := range s.served() {
		versions[k.Group] = sets.Add(versions[k.Group], k.Version)
	}
	delete(versions, "")
	list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}}
	for _, name := range sets.Keys(versions) {
		group := metav1.APIGroup{Name: name}
		slices.SortFunc(versions[name], func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
		for _, each := range versions[name] {
			group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: name + "/" + each, Version: each})
		}
		group.PreferredVersion = group.Versions[0]
		list.Groups = append(list.Groups, group)
	}
	return list
}
