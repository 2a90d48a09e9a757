// Package versions knows which Flux Operator can install which Flux, and which
// Kubernetes each Flux needs. Raising the defaults starts here.
package versions

import (
	"slices"

	"github.com/Masterminds/semver/v3"
)

// The pair that a new cluster gets.
const (
	Operator = "0.59.0"
	Flux     = "2.9.5"
)

// shipped lists the Flux releases inside the default operator's image, from
// the first that serves the APIs that pilotlight writes.
var shipped = []string{
	"2.3.0", "2.4.0", "2.5.0", "2.5.1",
	"2.6.0", "2.6.1", "2.6.2", "2.6.3", "2.6.4",
	"2.7.0", "2.7.1", "2.7.2", "2.7.3", "2.7.4", "2.7.5",
	"2.8.0", "2.8.1", "2.8.2", "2.8.3", "2.8.5", "2.8.6", "2.8.7", "2.8.8",
	"2.9.0", "2.9.1", "2.9.2", "2.9.3", "2.9.4", Flux,
}

// pairs gives the newest Flux inside some operator releases, oldest first.
var pairs = []struct{ operator, flux string }{
	{"0.52.0", "2.8.8"},
	{"0.53.0", "2.9.0"},
	{"0.58.1", "2.9.4"},
	{Operator, Flux},
}

// lowestKubernetes is by Flux release, newest first.
var lowestKubernetes = []struct{ flux, kubernetes string }{
	{"2.8.0", "1.33"},
	{"2.7.0", "1.32"},
	{"2.6.0", "1.31"},
	{"2.5.0", "1.30"},
}

// Exact parses one version, such as v2.9.5 or 0.59.0+abc. A range gives nil.
func Exact(version string) *semver.Version {
	if len(version) > 0 && version[0] == 'v' {
		version = version[1:]
	}
	parsed, err := semver.StrictNewVersion(version)
	if err != nil {
		return nil
	}
	return parsed
}

// Valid reports whether version is a version or a range.
func Valid(version string) bool {
	_, err := semver.NewConstraint(version)
	return err == nil
}

// Equal compares versions by meaning, and ranges by their text.
func Equal(a, b string) bool {
	if exactA, exactB := Exact(a), Exact(b); exactA != nil && exactB != nil {
		return exactA.Equal(exactB)
	}
	return a == b
}

// Less reports whether both are exact versions and a is the older.
func Less(a, b string) bool {
	exactA, exactB := Exact(a), Exact(b)
	return exactA != nil && exactB != nil && exactA.LessThan(exactB)
}

// ResolveFlux gives the release that a version or range stands for, or "" for
// a range that matches no known release.
func ResolveFlux(version string) string {
	if exact := Exact(version); exact != nil {
		return exact.String()
	}
	if wanted, err := semver.NewConstraint(version); err == nil {
		for _, release := range slices.Backward(shipped) {
			if wanted.Check(Exact(release)) {
				return release
			}
		}
	}
	return ""
}

// FluxBefore reports whether a version or range is known to be older than release.
func FluxBefore(version, release string) bool {
	return Less(ResolveFlux(version), release)
}

// Shipped reports whether the default operator can install this Flux.
func Shipped(flux string) bool {
	return slices.Contains(shipped, ResolveFlux(flux))
}

// FluxFor gives the newest Flux that an operator is known to ship. For an
// older operator than any known, that is a range that it resolves by itself.
func FluxFor(operator string) string {
	for _, pair := range slices.Backward(pairs) {
		if !Less(operator, pair.operator) {
			return pair.flux
		}
	}
	return "2.x"
}

// Lacks reports whether an operator is certain not to ship this Flux.
func Lacks(operator, flux string) bool {
	if Exact(operator) == nil {
		return false
	}
	oldest := flux
	if Exact(flux) == nil {
		oldest = oldestMatch(flux)
	}
	for _, pair := range pairs {
		if !Less(pair.operator, operator) {
			return oldest == "" || Less(pair.flux, oldest)
		}
	}
	return false
}

func oldestMatch(versionRange string) string {
	if wanted, err := semver.NewConstraint(versionRange); err == nil {
		for _, release := range shipped {
			if wanted.Check(Exact(release)) {
				return release
			}
		}
	}
	return ""
}

// Kubernetes gives the lowest Kubernetes that a Flux supports, such as "1.33",
// or "" where that is not known.
func Kubernetes(flux string) string {
	resolved := ResolveFlux(flux)
	for _, row := range lowestKubernetes {
		if resolved != "" && !Less(resolved, row.flux) {
			return row.kubernetes
		}
	}
	return ""
}

// Differs reports whether another version is installed than the one that is
// wanted. It is false for a range, which Flux settles.
func Differs(wanted, installed string) bool { return Exact(wanted) != nil && !Equal(wanted, installed) }
