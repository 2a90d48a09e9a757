package check

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// exactVersion matches one version, as opposed to a range or a moving tag.
var exactVersion = regexp.MustCompile(`^=? ?v?\d+\.\d+\.\d+([-+_][\w.+-]*)?$`)

// pinned says that a rebuild gets the same chart.
func (r *release) pinned() bool {
	if r.flux == nil {
		return exactVersion.MatchString(r.spec().Text("version")) || r.spec().Get("chartContent") != nil || strings.HasSuffix(r.chart, ".tgz")
	}
	version := r.flux.Version
	if r.local || r.flux.Digest != "" || vague(version) || exactVersion.MatchString(version) {
		return true
	}
	if r.flux.SourceRef.Kind == "HelmRepository" {
		return false
	}
	// A source that git lacks has its own finding. A tag is taken to stay put.
	return r.flux.Source == nil || nested.Fields(r.flux.Source.Object).Text("spec", "ref", "semver") == "" &&
		!slices.Contains([]string{"", "latest", "main", "master", "stable", "edge", "nightly"}, version)
}

func checkChartPins(c *cluster) {
	for _, r := range c.releases {
		if r.pinned() {
			continue
		}
		version, at, field := r.spec().Text("version"), r.Object, "chart"
		if r.flux != nil {
			version = r.flux.Version
			if r.flux.SourceRef.Kind == "OCIRepository" {
				at, field = r.flux.Source, "ref"
			}
		}
		asked := "has no version"
		if version != "" {
			asked = fmt.Sprintf("follows %q", version)
		}
		c.report(draft{
			rule: RuleUnpinnedChart, severity: warning, at: at, line: lineOf(at, version, field),
			message: fmt.Sprintf("chart %s of %s is not pinned: it %s, so a rebuild may get another", r.chart, r, asked),
			fix:     "name one exact version, and let Renovate raise it",
		})
	}
}

// checkFluxPin finds a pinned operator that is asked for whatever Flux is
// newest. It cannot build a minor version that came out after it.
func checkFluxPin(c *cluster) {
	instance := c.tree.Instance
	if instance == nil {
		return
	}
	distribution := nested.Fields(instance.Object).Map("spec", "distribution")
	version, artifact := distribution.Text("version"), distribution.Text("artifact")
	_, tag, _ := strings.Cut(path.Base(artifact), ":")
	allowed, err := semver.NewConstraint(version)
	if artifact == "" || tag != "" && tag != "latest" || err != nil || !allowed.Check(semver.New(c.flux.major, c.flux.minor+1, 0, "", "")) {
		return
	}
	// An operator that git does not manage stays at the version it was installed in.
	if slices.ContainsFunc(c.releases, func(r *release) bool { return r.chart == "flux-operator" && !r.pinned() }) {
		return
	}
	c.report(draft{
		rule: RuleUnpinnedFlux, severity: warning, at: instance.Source, line: lineOf(instance.Source, version),
		message: fmt.Sprintf("the operator is pinned, but the FluxInstance asks for Flux %q from the latest manifests, and stalls when a newer Flux comes out", version),
		fix:     fmt.Sprintf("pin the two as a pair: set distribution.version to %s.x, and leave distribution.artifact empty", c.flux),
	})
}
