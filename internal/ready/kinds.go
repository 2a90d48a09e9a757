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
	kindDaemonSet     = "DaemonSet"
	kindReplicaSet    = "ReplicaSet"
	kindJob           = "Job"
	kindNode          = "Node"
	kindClaim         = "PersistentVolumeClaim"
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
	parse func(*object, *unstructured.Unstructured)
	// fields and labels are selectors that leave out what does not matter.
	fields, labels string
}

var (
	v1     = []string{"v1"}
	v1Beta = []string{"v1", "v1beta2"}

	crdKind = &kind{name: kindCRD, group: "apiextensions.k8s.io", resource: "customresourcedefinitions", versions: v1}

	// verdictKinds decide whether the cluster is ready. Siblings are shown in this order.
	verdictKinds []*kind
	// workloadKinds decide it too. They are watched only once something is found not ready.
	workloadKinds = []*kind{
		{name: "StatefulSet", group: "apps", resource: "statefulsets", versions: v1, parse: parseWorkload},
		{name: kindDaemonSet, group: "apps", resource: "daemonsets", versions: v1, parse: parseWorkload},
		{name: kindReplicaSet, group: "apps", resource: "replicasets", versions: v1, parse: parseWorkload, labels: "!pod-template-hash"},
		{name: kindJob, group: "batch", resource: "jobs", versions: v1, parse: parseWorkload},
		{name: kindPod, resource: "pods", versions: v1, parse: parsePod, fields: "status.phase!=Succeeded"},
		{name: kindNode, resource: "nodes", versions: v1, parse: parseNode},
	}
	// inputKinds hold variables and Helm values. Only their metadata is read.
	inputKinds = []*kind{
		{name: kindSecret, resource: "secrets", versions: v1},
		{name: kindConfigMap, resource: "configmaps", versions: v1},
	}
	eventKind = &kind{name: kindEvent, resource: "events", versions: v1, parse: parseEvent, fields: "type=Warning"}
	claimKind = &kind{name: kindClaim, resource: "persistentvolumeclaims", versions: v1}

	// kinds are all that a verdict and its explanation need, and statusKinds all that Observe shows.
	kinds, statusKinds []*kind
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
	kinds = slices.Concat(verdictKinds, workloadKinds, inputKinds, []*kind{eventKind})
	statusKinds = append(slices.Clone(kinds), claimKind)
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

// IsWorkload reports whether objects of a kind run Pods that have to be up. A
// CronJob's do not: they come and go.
func IsWorkload(name string) bool {
	k := kindOf(name)
	return k != nil && (k.group == "apps" || runsToCompletion(name))
}

// runsToCompletion reports whether a workload of this kind may be gone because it is done.
func runsToCompletion(name string) bool { return name == kindJob || name == kindPod }

// Judges reports whether readiness is known for a kind: Flux's own, and workloads.
func Judges(group, kind string) bool {
	return (isFlux(kind) || IsWorkload(kind)) && group == kindOf(kind).group
}

// essential kinds must be readable. The verdict does without the others.
func (k *kind) essential() bool { return k == crdKind || k.controller != "" || IsWorkload(k.name) }

func (k *kind) crd() string { return k.resource + "." + k.group }
