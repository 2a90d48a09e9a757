package check

import (
	"cmp"
	"fmt"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/internal/versions"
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
	pin := ""
	if t.Instance != nil {
		pin = fields(t.Instance.Object).text("spec", "distribution", "version")
	} else if t.Classic != nil {
		pin = t.Classic.Version
	}
	return minorOf(versions.Exact(cmp.Or(versions.ResolveFlux(pin), versions.Flux)))
}
