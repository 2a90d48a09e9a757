package ready

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	kindInstance      = "FluxInstance"
	kindGit           = "GitRepository"
	kindOCI           = "OCIRepository"
	kindHelmRepo      = "HelmRepository"
	kindChart         = "HelmChart"
	kindArtifact      = "ExternalArtifact"
	kindKustomization = "Kustomization"
	kindRelease       = "HelmRelease"
	kindResourceSet   = "ResourceSet"
	kindCRD           = "CustomResourceDefinition"
	kindDeployment    = "Deployment"
	kindJob           = "Job"
	kindPod           = "Pod"
	kindEvent         = "Event"
	kindSecret        = "Secret"
	kindConfigMap     = "ConfigMap"

	operatorGroup  = "fluxcd.controlplane.io"
	sourceGroup    = "source.toolkit.fluxcd.io"
	kustomizeGroup = "kustomize.toolkit.fluxcd.io"
	helmGroup      = "helm.toolkit.fluxcd.io"

	operator         = "flux-operator"
	sourceController = "source-controller"
	defaultNamespace = "flux-system"
)

// kind is a type of object that is read, and how.
type kind struct {
	name, group, resource string
	// versions are tried in order, so that an older Flux can be read too.
	versions []string
	// controller names the Deployment that reconciles one of Flux's kinds.
	controller string
	// parse fills in what is kept of an object. Without it only names are fetched.
	parse  func(*object, *unstructured.Unstructured)
	fields string
}

var (
	v1     = []string{"v1"}
	v1Beta = []string{"v1", "v1beta2"}

	crdKind = &kind{name: kindCRD, group: "apiextensions.k8s.io", resource: "customresourcedefinitions", versions: v1}

	// verdictKinds decide whether the cluster is ready. Siblings are shown in this order.
	verdictKinds []*kind
	// evidenceKinds only explain why it is not.
	evidenceKinds = []*kind{
		{name: "StatefulSet", group: "apps", resource: "statefulsets", versions: v1, parse: parseWorkload},
		{name: "DaemonSet", group: "apps", resource: "daemonsets", versions: v1, parse: parseWorkload},
		{name: kindJob, group: "batch", resource: "jobs", versions: v1, parse: parseWorkload},
		{name: kindPod, resource: "pods", versions: v1, parse: parsePod, fields: "status.phase!=Succeeded"},
		{name: kindEvent, resource: "events", versions: v1, parse: parseEvent, fields: "type=Warning"},
		{name: kindSecret, resource: "secrets", versions: v1},
		{name: kindConfigMap, resource: "configmaps", versions: v1},
	}
	kinds []*kind
)

// The parsers look kinds up, so the table cannot be a plain initialiser.
func init() {
	flux := func(name, group, resource, controller string, versions []string) *kind {
		return &kind{name: name, group: group, resource: resource, versions: versions, controller: controller, parse: parseFlux}
	}
	verdictKinds = []*kind{
		flux(kindInstance, operatorGroup, "fluxinstances", operator, v1),
		{name: kindDeployment, group: "apps", resource: "deployments", versions: v1, parse: parseWorkload},
		flux(kindGit, sourceGroup, "gitrepositories", sourceController, v1Beta),
		flux(kindOCI, sourceGroup, "ocirepositories", sourceController, v1Beta),
		flux("Bucket", sourceGroup, "buckets", sourceController, v1Beta),
		flux(kindHelmRepo, sourceGroup, "helmrepositories", sourceController, v1Beta),
		flux(kindChart, sourceGroup, "helmcharts", sourceController, v1Beta),
		flux(kindArtifact, sourceGroup, "externalartifacts", "source-watcher", v1),
		flux(kindRelease, helmGroup, "helmreleases", "helm-controller", []string{"v2", "v2beta2", "v2beta1"}),
		flux(kindKustomization, kustomizeGroup, "kustomizations", "kustomize-controller", v1Beta),
		flux(kindResourceSet, operatorGroup, "resourcesets", operator, v1),
	}
	kinds = slices.Concat(verdictKinds, evidenceKinds)
}

func rank(name string) int {
	return slices.IndexFunc(kinds, func(k *kind) bool { return k.name == name })
}

// kindOf returns nil for a kind that is not read.
func kindOf(name string) *kind {
	if i := rank(name); i >= 0 {
		return kinds[i]
	}
	return nil
}

func isFlux(name string) bool {
	k := kindOf(name)
	return k != nil && k.controller != ""
}

func isWorkload(name string) bool {
	k := kindOf(name)
	return k != nil && (k.group == "apps" || k.group == "batch")
}

// essential kinds must be readable. The verdict does without the others.
func (k *kind) essential() bool { return k == crdKind || k.controller != "" }

func (k *kind) crd() string { return k.resource + "." + k.group }
