// Package check says whether a rendered tree comes up on an empty cluster.
//
// It simulates the cold start as a graph of steps, each with what it needs and
// the steps that provide that. Flux retries for ever, so a step fails for good
// only if a need has no provider, or has none that can come first. Such a need
// is an error, unless something that was not read could plausibly meet it.
// Each rule has a file. Start with Run.
package check

import (
	"cmp"
	"slices"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// The names of the rules are a public contract.
const (
	RuleMissingPath         = "missing-path"
	RuleBuildFailed         = "build-failed"
	RuleDuplicateObject     = "duplicate-object"
	RuleUnsetVariable       = "unset-variable"
	RuleTooLarge            = "too-large"
	RuleNotChecked          = "not-checked"
	RuleMissingSource       = "missing-source"
	RuleMissingDependency   = "missing-dependency"
	RuleDependencyCycle     = "dependency-cycle"
	RuleMissingHealthTarget = "missing-health-target"
	RuleSuspended           = "suspended"
	RuleRemovedAPI          = "removed-api"
	RuleMissingNamespace    = "missing-namespace"
	RuleCRDOrder            = "crd-order"
	RuleMissingCRD          = "missing-crd"
	RuleMissingSecret       = "missing-secret"
	RuleMissingObject       = "missing-object"
	RuleAccessDenied        = "access-denied"
	RuleSkipped             = "skipped"
	RuleNoDecryption        = "no-decryption"
	RuleWrongKey            = "wrong-key"
	RuleOutdatedRecipients  = "outdated-recipients"
	RuleEditedByHand        = "edited-by-hand"
	RulePlaintextSecret     = "plaintext-secret"
	RuleUnpinnedChart       = "unpinned-chart"
	RuleUnpinnedFlux        = "unpinned-flux"
	RuleMissingArtifact     = "missing-artifact"
	RuleChartFailed         = "chart-failed"
	RuleMissingImage        = "missing-image"
	RuleWrongArchitecture   = "wrong-architecture"
	RuleNetBirdURL          = "netbird-url"
	RuleNodesFile           = nodefile.Rule
	RuleNoAlert             = "no-alert"
)

// Options say what is known about the cluster and the keys.
type Options struct {
	// Kubernetes is the cluster's version. If nil, AssumedKubernetes is taken.
	Kubernetes *semver.Version
	// Flux is the version to check against. If nil, it is the one that the
	// tree pins, or else the one that `up` installs.
	Flux *semver.Version
	// HaveKey says that the tree was rendered with this cluster's age key, so
	// that a file which stayed shut is an error.
	HaveKey bool
	// StrayKeys says that it was rendered with keys that may all be other
	// clusters', so that such a file is only a warning.
	StrayKeys bool
	// Exists, if set, tells what the cluster has or is about to get, beyond
	// what `up` always provides. It is asked only on the verge of a finding.
	Exists func(report.Ref) bool
	// WithoutBackup judges by git alone, as for a change to a running cluster, which no restore comes to.
	WithoutBackup bool
	// Serves, if set, tells the kinds that the cluster already serves. It has
	// no say in which APIs a version of Flux has.
	Serves func(apiVersion, kind string) bool
	// InSops, if set, tells the Secrets that a sops file holds, whether or not
	// Flux applies that file. `up` seeds those that Flux itself reads.
	InSops func(report.Ref) bool
	// Recipients, if set, gives the age recipients that .sops.yaml asks for a file.
	Recipients func(file string) []string
	// Decrypt, if set, opens a sops file with the keys at hand and compares its MAC.
	Decrypt func(data []byte, format secrets.Format) ([]byte, error)
	// UnreadSopsFiles are more sops files to search for readable values, beside
	// those that Flux reads.
	UnreadSopsFiles []string
	// NetBirdURL is the management server that the NetBird key is for, if known.
	NetBirdURL string
	// Images, if set, asks a registry for an image.
	Images ImageLookup
	// Architectures are the nodes'. Without any, AssumedArchitecture is taken.
	Architectures []string
}

// Finding is a report.Finding and its consequences.
type Finding struct {
	report.Finding
	// Subject is the Kustomization or HelmRelease that fails because of it, if any.
	Subject report.Ref `json:"-"`
	// BlocksRoot marks an error that keeps the root Kustomization from applying.
	BlocksRoot bool `json:"-"`
	// FluxAPI marks a removed-api finding that is about Flux, not Kubernetes.
	FluxAPI bool `json:"-"`

	cause string
}

// Result is all that is learnt about one cluster.
type Result struct {
	report.Checked
	// Detailed are the findings before ByCause, in the same order: by severity, file and line.
	Detailed []Finding
}

// rules either report at once or add needs for the simulation to judge.
var rules = []func(*cluster){
	checkBuilds,
	checkCharts,
	checkDuplicates,
	checkSuspended,
	checkSkipped,
	checkSources,
	checkAccess,
	checkDependencies,
	checkHealthTargets,
	checkRemovedAPIs,
	checkKinds,
	checkSecrets,
	checkNamespaces, // after checkSecrets, since a seeded Secret brings its namespace
	checkClaims,
	checkDecryption,
	checkKeys,
	checkRecipients,
	checkMACs,
	checkPlaintext,
	checkSopsFiles,
	checkSopsRules,
	checkChartPins,
	checkFluxPin,
	checkNetBird,
	checkAlerts,
	checkImages,
	checkNodes,
}

// Run returns the findings of Examine. A waived finding is a note.
func Run(t *tree.Tree, opts Options) []Finding { return Examine(t, opts).Detailed }

// Examine applies every rule to t. The same input gives the same result.
func Examine(t *tree.Tree, opts Options) Result {
	c := newCluster(t, opts)
	for _, rule := range rules {
		rule(c)
	}
	c.simulate()

	result := Result{Detailed: c.conclude(), Checked: report.Checked{
		Path: t.Path, Flux: c.flux.String(), Kubernetes: c.kubernetes.String(),
		Kustomizations: len(t.Kustomizations), HelmReleases: len(c.byKind[helmRelease]),
		Read: c.coverage(), BeforeFlux: beforeFlux(c), Outside: requirements(c),
	}}
	result.Findings = ByCause(result.Detailed)
	return result
}

func sortFindings(findings []Finding) {
	order := []report.Severity{report.SeverityError, report.SeverityWarning, report.SeverityNote}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity)),
			cmp.Compare(a.File, b.File),
			cmp.Compare(a.Line, b.Line),
		)
	})
}
