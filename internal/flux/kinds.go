// Package flux knows Flux's kinds, API versions and fields. It reads no
// cluster and no repository.
package flux

import "github.com/pilotlight-sh/pilotlight/internal/report"

// The API groups of Flux and its operator.
const (
	KustomizeGroup = "kustomize.toolkit.fluxcd.io"
	SourceGroup    = "source.toolkit.fluxcd.io"
	HelmGroup      = "helm.toolkit.fluxcd.io"
	ImageGroup     = "image.toolkit.fluxcd.io"
	ArtifactGroup  = "source.extensions.fluxcd.io"
	OperatorGroup  = "fluxcd.controlplane.io"
)

// The API versions that pilotlight reads and writes.
const (
	OperatorAPI  = OperatorGroup + "/v1"
	SourceAPI    = SourceGroup + "/v1"
	KustomizeAPI = KustomizeGroup + "/v1"
	HelmAPI      = HelmGroup + "/v2"
)

// Flux's kinds, and those of Kubernetes that come with it.
const (
	Instance       = "FluxInstance"
	GitRepository  = "GitRepository"
	OCIRepository  = "OCIRepository"
	HelmRepository = "HelmRepository"
	Kustomization  = "Kustomization"
	HelmRelease    = "HelmRelease"

	Secret     = "Secret"
	ConfigMap  = "ConfigMap"
	Namespace  = "Namespace"
	Deployment = "Deployment"
	CRD        = "CustomResourceDefinition"
)

const (
	// Operator is the name of the operator's chart, release and Deployment.
	Operator = "flux-operator"
	// InstanceCRD defines the kind FluxInstance.
	InstanceCRD = "fluxinstances." + OperatorGroup
	// DefaultRegistry has the images of Flux's own releases.
	DefaultRegistry = "ghcr.io/fluxcd"

	// ProviderGitHub makes a source read git as a GitHub App.
	ProviderGitHub = "github"
	// ProviderGeneric is every other way.
	ProviderGeneric = "generic"

	// NameLabel is how charts name the program of a workload.
	NameLabel = "app.kubernetes.io/name"
	// ResourceSetLabel is on what a ResourceSet has generated.
	ResourceSetLabel = "resourceset." + OperatorGroup + "/name"
)

// ControllerOf names the Deployment that serves each API group.
var ControllerOf = map[string]string{
	OperatorGroup:                    Operator,
	SourceGroup:                      "source-controller",
	ArtifactGroup:                    "source-watcher",
	KustomizeGroup:                   "kustomize-controller",
	HelmGroup:                        "helm-controller",
	"notification.toolkit.fluxcd.io": "notification-controller",
	ImageGroup:                       "image-reflector-controller",
}

// AppliedBy reads the labels with which each applier marks its objects. It is zero if there are none.
func AppliedBy(labels map[string]string) report.Ref {
	for _, applier := range []struct{ prefix, kind string }{
		{HelmGroup, HelmRelease},
		{KustomizeGroup, Kustomization},
		{"resourceset." + OperatorGroup, "ResourceSet"},
		{OperatorGroup, Instance},
	} {
		if name := labels[applier.prefix+"/name"]; name != "" {
			return report.Ref{Kind: applier.kind, Namespace: labels[applier.prefix+"/namespace"], Name: name}
		}
	}
	return report.Ref{}
}
