// Package rehearsal keeps a throwaway cluster from acting on the outside world
// while it runs a real repository. Start at Rules.
//
// The age key never enters that cluster, so nothing there can open ciphertext.
// Admission policies take decryption out of every Kustomization, give Secrets
// placeholders, pin the commit, and suspend what has to be held. They see each
// object before it is stored, whoever applies it and however deep it lies.
//
// They also store every Pod behind a scheduling gate. The Gatekeeper lifts it
// only for a Pod that reaches no lasting storage, and whose network is closed.
package rehearsal

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// Name is that of the policies, and of the ConfigMap that marks the cluster.
	Name = live.RehearsalName
	// Placeholder stands for a secret value. It is fit for a name or a host.
	Placeholder = mask.Placeholder
	// StandIn is the annotation of a Secret that the user has made for a rehearsal.
	StandIn      = holdAnnotation + "=" + standInValue
	standInValue = "stand-in"

	// holdAnnotation, with the value "hold", is how git asks for an object to be held.
	holdAnnotation = "pilotlight.sh/rehearsal"
	// rulesAnnotation holds the digest of the Rules that admitted an object.
	rulesAnnotation = "pilotlight.sh/rehearsal-rules"
	// realAnnotation marks the Secrets that keep their values.
	realAnnotation = "pilotlight.sh/rehearsal-real"
	// pinnedAnnotation holds the ref that a pinned source follows in git.
	pinnedAnnotation = "pilotlight.sh/rehearsal-followed"
	heldAnnotation   = ready.HeldAnnotation

	// gate is the scheduling gate of a Pod that has not been let through.
	gate = "pilotlight.sh/rehearsal"
	// networkLabel says whether a Pod's network is open or closed.
	networkLabel = "pilotlight.sh/rehearsal-network"
	// storageAnnotation is open on a claim that may get any volume, and closed on
	// one that may get only a new one.
	storageAnnotation = "pilotlight.sh/rehearsal-storage"
	// canaryAnnotation gives a Pod's waiter the canary's address.
	canaryAnnotation = "pilotlight.sh/rehearsal-canary"
	open, closed     = "open", "closed"
	// patchManager is a field manager whose fields Flux does not take over.
	patchManager = "pilotlight"

	kindPod           = "Pod"
	kindClaim         = "PersistentVolumeClaim"
	kindNetworkPolicy = "NetworkPolicy"
	kindInstance      = flux.Instance
	kindSecret        = flux.Secret
	kindKustomization = flux.Kustomization
	kindRelease       = flux.HelmRelease
	kindResourceSet   = "ResourceSet"
	kindInputs        = "ResourceSetInputProvider"
	kindAutomation    = "ImageUpdateAutomation"

	imageGroup        = flux.ImageGroup
	notificationGroup = "notification.toolkit.fluxcd.io"
)

// kind is a type of object that can be held.
type kind struct {
	Name, Group, Resource string
	// Reason is set if every object of the kind is held.
	Reason string
}

// kinds has the appliers before the sources, so that on a second run none sees
// a new commit before it has the patches for it.
var kinds = []kind{
	{kindKustomization, flux.KustomizeGroup, "kustomizations", ""},
	{kindRelease, flux.HelmGroup, "helmreleases", ""},
	{kindResourceSet, flux.OperatorGroup, "resourcesets", ""},
	{kindInputs, flux.OperatorGroup, "resourcesetinputproviders", ""},
	{"ImageRepository", imageGroup, "imagerepositories", "image automation"},
	{"ImagePolicy", imageGroup, "imagepolicies", "image automation"},
	{kindAutomation, imageGroup, "imageupdateautomations", "image automation"},
	{"Alert", notificationGroup, "alerts", "it would send notifications"},
	{"Provider", notificationGroup, "providers", "it would send notifications"},
	{"Receiver", notificationGroup, "receivers", "it would take webhooks"},
	{"GitRepository", flux.SourceGroup, "gitrepositories", ""},
	{"OCIRepository", flux.SourceGroup, "ocirepositories", ""},
	{"HelmRepository", flux.SourceGroup, "helmrepositories", ""},
	{"Bucket", flux.SourceGroup, "buckets", ""},
}

// isOfFlux reports whether an API group, or a resource's full name, belongs to
// Flux or its operator.
func isOfFlux(name string) bool {
	return strings.HasSuffix(name, ".fluxcd.io") || strings.HasSuffix(name, flux.OperatorGroup)
}

// isStandIn reports whether an object has the annotation StandIn.
func isStandIn(object *unstructured.Unstructured) bool {
	return object.GetAnnotations()[holdAnnotation] == standInValue
}

// Rules are what one rehearsal's policies enforce.
type Rules struct {
	Pin Pin
	// Credentials are the Secrets that Flux itself needs to start. They keep
	// their values, and only sources may use them.
	Credentials []report.Ref
	// Included are the objects that the user releases.
	Included []report.Ref
	// Placeholders are the Secrets that git is known to define.
	Placeholders []report.Ref
	// Unworkable are held, for these reasons, unless they are included.
	Unworkable map[report.Ref]string
	// Patches let each Kustomization build without decryption.
	Patches map[report.Ref][]Patch
	// PlaysK3s is set on another cluster than k3s, which lacks its Traefik and its addresses.
	PlaysK3s bool
}

// Pin keeps the repository's sources at one commit.
type Pin struct {
	Commit string
	// Tip is a branch or tag that ends at Commit, as a full ref, if there is one.
	Tip string
	// Root is always pinned, and so is any other source that has one of URLs
	// and follows Followed.
	Root     report.Ref
	URLs     []string
	Followed string
	// Address, if set, takes the place of the one that git gives Flux, and
	// Secret then has a credential that suits only Address.
	Address string
	Secret  report.Ref
}

// realSecrets lists the Secrets that keep their values.
func (r Rules) realSecrets() []report.Ref {
	return slices.Concat(r.Credentials, slices.DeleteFunc(slices.Clone(r.Included), func(ref report.Ref) bool { return ref.Kind != kindSecret }))
}

// Replaced lists the Secrets of git that get placeholders.
func (r Rules) Replaced() []report.Ref { return sets.Without(r.Placeholders, r.realSecrets()) }
