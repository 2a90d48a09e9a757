package ready

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

const (
	kindInstance      = flux.Instance
	kindGit           = flux.GitRepository
	kindOCI           = flux.OCIRepository
	kindHelmRepo      = flux.HelmRepository
	kindChart         = "HelmChart"
	kindArtifact      = "ExternalArtifact"
	kindKustomization = flux.Kustomization
	kindRelease       = flux.HelmRelease
	kindResourceSet   = "ResourceSet"
	kindCRD           = flux.CRD
	kindDeployment    = flux.Deployment
	kindDaemonSet     = "DaemonSet"
	kindReplicaSet    = "ReplicaSet"
	kindJob           = "Job"
	kindNode          = "Node"
	kindClaim         = "PersistentVolumeClaim"
	kindPod           = "Pod"
	kindEvent         = "Event"
	kindSecret        = flux.Secret
	kindConfigMap     = flux.ConfigMap

	operatorGroup  = flux.OperatorGroup
	kustomizeGroup = flux.KustomizeGroup
	helmGroup      = flux.HelmGroup

	operator         = flux.Operator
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
	ofFlux := func(name, group, resource, controller string, versions []string) *kind {
		return &kind{name: name, group: group, resource: resource, versions: versions, controller: controller, parse: parseFlux}
	}
	verdictKinds = []*kind{
		ofFlux(kindInstance, operatorGroup, "fluxinstances", operator, v1),
		{name: kindDeployment, group: "apps", resource: "deployments", versions: v1, parse: parseWorkload},
		ofFlux(kindGit, flux.SourceGroup, "gitrepositories", sourceController, v1Beta),
		ofFlux(kindOCI, flux.SourceGroup, "ocirepositories", sourceController, v1Beta),
		ofFlux("Bucket", flux.SourceGroup, "buckets", sourceController, v1Beta),
		ofFlux(kindHelmRepo, flux.SourceGroup, "helmrepositories", sourceController, v1Beta),
		ofFlux(kindChart, flux.SourceGroup, "helmcharts", sourceController, v1Beta),
		ofFlux(kindArtifact, flux.SourceGroup, "externalartifacts", "source-watcher", v1),
		ofFlux(kindRelease, helmGroup, "helmreleases", "helm-controller", []string{"v2", "v2beta2", "v2beta1"}),
		ofFlux(kindKustomization, kustomizeGroup, "kustomizations", "kustomize-controller", v1Beta),
		ofFlux(kindResourceSet, operatorGroup, "resourcesets", operator, v1),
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

// isWorkload reports whether objects of a kind run Pods that have to be up. A
// CronJob's do not: they come and go.
func isWorkload(name string) bool {
	k := kindOf(name)
	return k != nil && (k.group == "apps" || runsToCompletion(name))
}

// runsToCompletion reports whether a workload of this kind may be gone because it is done.
func runsToCompletion(name string) bool { return name == kindJob || name == kindPod }

// Judges reports whether readiness is known for a kind: Flux's own, and workloads.
func Judges(group, kind string) bool {
	return (isFlux(kind) || isWorkload(kind)) && group == kindOf(kind).group
}

// essential kinds must be readable. The verdict does without the others.
func (k *kind) essential() bool { return k == crdKind || k.controller != "" || isWorkload(k.name) }

func (k *kind) crd() string { return k.resource + "." + k.group }
