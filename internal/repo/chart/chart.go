// Package chart is about the chart that a HelmRelease in git installs. Renderer
// renders it for a tree, and Conflicts holds it against one that a user names.
package chart

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

var addressForm = regexp.MustCompile(`^(oci://[\w.:\[\]-]+(?:/[\w.-]+)+)(?::([\w.+-]+))?$`)

// Parse reads the flags PREFIX-chart and PREFIX-version. The version may also be the address's tag.
func Parse(flagPrefix, address, version string) (manifests.Chart, error) {
	var chart manifests.Chart
	if address != "" {
		parts := addressForm.FindStringSubmatch(strings.TrimRight(address, "/"))
		if parts == nil {
			// It is not quoted, since it may hold a password.
			return chart, report.BadUsage(flagPrefix+"-chart is not the address of a chart in an OCI registry", "give it as oci://HOST/PATH/CHART")
		}
		chart.URL, chart.Version = parts[1], parts[2]
	}
	if version != "" && chart.Version != "" && !versions.Equal(version, chart.Version) {
		return chart, report.BadUsage(flagPrefix+"-version differs from the tag in "+flagPrefix+"-chart", "give the version once")
	}
	chart.Version = strings.TrimPrefix(cmp.Or(version, chart.Version), "v")
	if chart.Version != "" && versions.Exact(chart.Version) == nil {
		return chart, report.Errorf(report.Usage, "%s-version %q is not a version", flagPrefix, chart.Version).
			WithHint("give all three numbers, such as 1.2.3, so that a rebuild gets the same chart")
	}
	return chart, nil
}

// Conflicts compares the address and the version. name is what messages call the release.
func Conflicts(name string, release tree.Release, wanted manifests.Chart) []conflict.Conflict {
	what, otherVersion := name+"'s version", wanted.Version != "" && !versions.Equal(wanted.Version, release.Version)
	if release.Source == nil {
		if !otherVersion {
			return nil
		}
		return []conflict.Conflict{{What: what, Given: wanted.Version, InGit: release.Version, Object: release.Object}}
	}

	address, sourceURL := release.URL, wanted.URL
	version := conflict.InField(what, wanted.Version, release.Version, release.Source, []string{"spec", "ref", "tag"}, wanted.Version)
	if release.SourceRef.Kind != flux.OCIRepository {
		address, sourceURL = strings.TrimRight(release.URL, "/")+"/"+release.Chart, strings.TrimSuffix(wanted.URL, "/"+path.Base(wanted.URL))
		version = conflict.InField(what, wanted.Version, release.Version, release.Object, []string{"spec", "chart", "spec", "version"}, wanted.Version)
	} else if release.Digest != "" || nested.Text(release.Source.Unstructured, "spec", "ref", "semver") != "" {
		// Either would win over a tag.
		version = conflict.InField(what, wanted.Version, release.Version, release.Source, []string{"spec", "ref"}, map[string]string{"tag": wanted.Version})
	}

	var conflicts []conflict.Conflict
	if wanted.URL != "" && wanted.URL != address {
		conflicts = append(conflicts, conflict.InField(name+"'s chart", wanted.URL, address, release.Source, []string{"spec", "url"}, sourceURL))
		if !strings.HasPrefix(release.URL, "oci://") {
			conflicts[0].Update = nil
		}
	}
	if otherVersion {
		conflicts = append(conflicts, version)
	}
	return conflicts
}
