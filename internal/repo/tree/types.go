package tree

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Ref names an object.
type Ref = report.Ref

// Decrypter opens sops files as Flux does, with no check of their MAC.
// [secrets.Keyring] is one. It must be safe for concurrent use.
type Decrypter interface {
	DecryptUnverified(data []byte, format secrets.Format) ([]byte, error)
}

// Options say which cluster to render, and with what from outside git.
type Options struct {
	// Path is the cluster's folder, relative to the repository's root.
	Path string
	// URL is the repository's address. It is optional: the address that git
	// gives the root source counts as this repository too.
	URL string
	// Branch is the one that the files are from, if that is known.
	Branch string
	// Fetch, if set, reads what this repository's sources take from elsewhere:
	// other revisions, includes and submodules, and Flux's own manifests. With
	// FetchAll, it reads every other source too. It is never called concurrently.
	Fetch    Fetcher
	FetchAll bool
	// FetchBase, if set, reads remote bases. It must be safe for concurrent use.
	FetchBase func(address string) (Base, error)
	// Helm, if set, lets Charts render the releases.
	Helm ChartRenderer
	// PinnedBy is set when the files are a tag, a commit or an artifact. It is
	// the branch that names them, and defines Flux if they do not.
	PinnedBy *Tree
	// Keys may be nil. What they do not open stays sealed.
	Keys Decrypter
	// Lookup, if set, gives the data of a ConfigMap or Secret that exists
	// outside git, for substituteFrom and valuesFrom. Git wins over it, unless
	// git's copy is sealed. It is never called concurrently.
	Lookup func(Ref) (map[string]string, bool)
	// OmitSchemas leaves the schemas out of CRDs, for a tree of which nothing is
	// applied. They can take most of its memory.
	OmitSchemas bool
}

// Tree is all that Flux applies to one cluster. Treat it as read-only.
type Tree struct {
	// Path is the cleaned cluster path; "." is the repository's root.
	Path string
	Root *Kustomization
	// Kustomizations lists each one once, depth first from the root.
	Kustomizations []*Kustomization
	// Instance is nil when git defines no FluxInstance.
	Instance *Instance
	// Classic is nil unless the files of `flux bootstrap` are in the tree.
	Classic *Classic
	// Installer is nil unless the tree installs Flux in neither of those ways.
	Installer *Installer
	Adoption

	url          string
	repo         *repository
	lookup       func(Ref) (map[string]string, bool)
	objects      []*Object
	byID         map[objectID]*Object
	controller   controllerFlags
	helm         ChartRenderer
	chartSources map[Ref]chartSource
}

// Instance is the FluxInstance that git defines.
type Instance struct {
	// Unstructured is the effective FluxInstance. For the flux-instance chart,
	// it is made from the release's values over the chart's defaults.
	*unstructured.Unstructured
	// Source is the plain FluxInstance, or the chart's HelmRelease.
	Source *Object
	// Err says why some of the release's values are missing, if they are.
	Err error
}

// Classic describes what `flux bootstrap` committed.
type Classic struct {
	// Dir is the folder of the gotk files.
	Dir string
	// Version is that of Flux, such as "v2.4.0", or empty if git does not say.
	Version string
	// Components are the names of the controllers.
	Components []string
	// GitRepository and Kustomization are the sync objects, patches applied.
	GitRepository, Kustomization *Object
}

// Kustomization is a Flux Kustomization and what it applies.
type Kustomization struct {
	Ref
	// Path is the cleaned spec.path, relative to the root of its source, or of
	// the repository where that source is made from one of its folders. The
	// root's is the cluster path, whatever its spec says.
	Path string
	// Parent applies Definition. It is nil for the root.
	Parent *Kustomization
	// Definition is the Kustomization object. The root's is the one in git, or
	// else the one that the FluxInstance generates, or else the one that `up`
	// would create; those two have no Owner and are not among the Objects.
	Definition *Object
	Spec       kustomizev1.KustomizationSpec
	// Source is the object that spec.sourceRef names, or nil if the tree lacks
	// it. The root's source is always there, made up as its Definition is. For
	// an ExternalArtifact it is the ArtifactGenerator.
	Source *Object
	// Objects are in the order of the build. What a ResourceSet generates
	// follows it.
	Objects   []*Object
	Encrypted []EncryptedFile
	Problems  []Problem
	Skipped   []Skip
	// External is set when the source is missing or is not this repository.
	// Nothing is rendered then, unless Options.Fetch has read it.
	External bool
	// Incomplete is set when Flux may apply objects that Objects lacks: its source
	// was not read, or a Problem left something out. The rest is rendered where that
	// is possible, although Flux applies nothing of a build that fails.
	Incomplete bool
	// Remote is set when it applies to another cluster, through spec.kubeConfig.
	// Its objects are rendered, but are no part of the Tree.
	Remote bool

	children []*Kustomization
}

// Object is an object as Flux applies it, and where it comes from.
//
// Flux's own ownership labels are left out, and a Secret's stringData stays as
// it was written. A variable whose value is not known stays as "${NAME}".
type Object struct {
	*unstructured.Unstructured
	// File is relative to the repository's root. For the product of a
	// generator it is the kustomization.yaml.
	File string
	// Line is where the object starts in File, from 1, or 0 if unknown.
	Line  int
	Owner *Kustomization
	// Generator is the ResourceSet that creates the object, if one does.
	Generator *Object
	// Release is the HelmRelease whose chart renders it, for an object of a Chart.
	Release *Object
	// ByHand says that no Kustomization applies the object. It starts Flux, so
	// `up` applies it, as the cluster's owner would. Its Owner is the root.
	ByHand bool
	// Encrypted says that the object came, at least in part, from ciphertext.
	Encrypted bool
	// Sealed says that it is still ciphertext: no key opens it, or Owner has no
	// spec.decryption.
	Sealed bool
	// Substituted says that it was written with post-build variables.
	Substituted bool
	// Variables are the names of those variables, sorted.
	Variables []string

	origin *origin
}

// Comment is a YAML comment.
type Comment struct {
	Line int
	// Text has neither the "#" nor the space around it.
	Text string
}

// EncryptedFile is a sops file that a Kustomization reads.
type EncryptedFile struct {
	File string
	// Recipients are its age recipients.
	Recipients []string
	// OtherKeys says that a PGP or KMS key opens it too.
	OtherKeys bool
	// PGP are its PGP recipients. KeyServices says that it has others still, or several key groups.
	PGP         []string
	KeyServices bool
	// Opened says that Options.Keys decrypt it, whether or not the
	// Kustomization asks for that.
	Opened bool
}

// Release is what a HelmRelease installs, and where.
type Release struct {
	// Object is the HelmRelease.
	Object *Object
	// Chart is the chart's name: the last element of an OCI address or a path.
	Chart string
	// ChartPath is spec.chart as it is written: a name, or a path in the source.
	ChartPath string
	// ValuesFiles stand in for the chart's values.yaml.
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
	// Version is the version, range or tag that is asked for; empty means the
	// latest. Digest is set when an OCIRepository pins one.
	Version, Digest string
	// SourceRef names the OCIRepository, HelmRepository, GitRepository or
	// Bucket; or the HelmChart, if chartRef names one that the tree lacks.
	SourceRef Ref
	// Source is that object and URL its spec.url, if the tree has it.
	Source *Object
	URL    string
	// Name, TargetNamespace and StorageNamespace have their defaults applied.
	Name, TargetNamespace, StorageNamespace string
}

// ProblemKind sorts problems.
type ProblemKind string

// Problems that stop Flux from applying a Kustomization.
const (
	// MissingPath: spec.path, or a file or folder that a kustomization.yaml
	// lists, is not in the source.
	MissingPath ProblemKind = "missing-path"
	// BuildFailed: the build or the substitution fails for another reason.
	BuildFailed ProblemKind = "build-failed"
	// DuplicateObject: one build yields the same object twice. Two
	// Kustomizations that apply the same object are no Problem here.
	DuplicateObject ProblemKind = "duplicate-object"
	// UnsetVariable: a variable has neither a value nor a default, and the
	// controller is strict.
	UnsetVariable ProblemKind = "unset-variable"
	// MissingSubstitution: a required substituteFrom entry, Problem.Ref, is
	// known to neither git nor Options.Lookup. A controller may yet create it.
	MissingSubstitution ProblemKind = "missing-substitution"
	// Gone: a host says that it does not have a source, a remote base or a chart.
	Gone ProblemKind = "gone"
)

// Problems that Flux gets past, or that only limit what is known offline.
const (
	// EmptyVariable: as UnsetVariable, but the controller is not strict (before
	// Flux 2.9, or by its feature gate) and substitutes an empty string.
	EmptyVariable ProblemKind = "empty-variable"
	// UnknownVariable: a variable may be set by a source that cannot be read,
	// or its value is sealed.
	UnknownVariable ProblemKind = "unknown-variable"
	// RemoteBase: a reference to the network was left out of the build.
	RemoteBase ProblemKind = "remote-base"
	// FetchedBase: such a reference was read. As for RemoteBase, the message starts with its address.
	FetchedBase ProblemKind = "fetched-base"
	// MayFail: a chart fails to render here, but may not in a cluster.
	MayFail ProblemKind = "may-fail"
	// NotRendered: a part cannot be rendered offline, such as a ResourceSet
	// with dynamic inputs or a patch that is sealed.
	NotRendered ProblemKind = "not-rendered"
	// Overlooked: Flux skips a part of a file, and does not say so.
	Overlooked ProblemKind = "overlooked"
	// TooLarge: one of the package's limits is passed.
	TooLarge ProblemKind = "too-large"
)

// Problem is something wrong with a Kustomization, or unknown about it.
type Problem struct {
	Kind ProblemKind
	// File and Line are the place to mend. File is empty when git has no such
	// place, as for a root that git does not define.
	File string
	Line int
	// Message is one line, and quotes no secret.
	Message string
	// Near is, for MissingPath, the path that differs only in case, if any.
	Near string
	// Ref is the object that the problem is about, if there is one.
	Ref Ref
}
