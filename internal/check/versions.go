package check

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// AssumedKubernetes stands in for a version that is not known. It is the newest
// whose APIs this package knows, since a rebuild installs a current k3s.
const AssumedKubernetes = "1.36"

// The newest versions whose APIs this package knows.
var (
	newestKubernetes = minorOf(semver.MustParse(AssumedKubernetes))
	newestFlux       = minorOf(semver.MustParse(versions.Flux))
)

// minor is a version of Flux or Kubernetes without its patch level.
type minor struct{ major, minor uint64 }

func minorOf(v *semver.Version) minor { return minor{v.Major(), v.Minor()} }

// before says that m is the older of the two.
func (m minor) before(other minor) bool {
	return m.major < other.major || m.major == other.major && m.minor < other.minor
}

func (m minor) String() string { return fmt.Sprintf("%d.%d", m.major, m.minor) }

func kubernetesVersion(opts Options) minor {
	if opts.Kubernetes != nil {
		return minorOf(opts.Kubernetes)
	}
	return newestKubernetes
}

// fluxVersion resolves a range as the operator does: to the newest that fits.
func fluxVersion(t *tree.Tree, opts Options) minor {
	if opts.Flux != nil {
		return minorOf(opts.Flux)
	}
	return minorOf(versions.Exact(cmp.Or(versions.ResolveFlux(fluxPin(t)), versions.Flux)))
}

// fluxPin is the version or range of Flux that git asks for, if any.
func fluxPin(t *tree.Tree) string {
	if version := tree.RunningVersion(t); version != "" {
		return version
	}
	for _, k := range t.Kustomizations {
		if isFluxRelease(k.Source) {
			return bodyOf(k.Source).Text("spec", "ref", "semver")
		}
	}
	return ""
}

// isFluxRelease says that a source is the artifact in which Flux publishes itself.
func isFluxRelease(source *tree.Object) bool {
	return source != nil && strings.HasSuffix(nested.Fields(source.Object).Text("spec", "url"), "/fluxcd/flux-manifests")
}
