package tree

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

type chartSpec struct {
	Chart, Version           string
	SourceRef                Ref
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
}

type releaseSpec struct {
	Chart                                          struct{ Spec chartSpec }
	ChartRef                                       *Ref
	ReleaseName, TargetNamespace, StorageNamespace string
	Values                                         map[string]any
	ValuesFrom                                     []valuesReference
}

// Release says what a HelmRelease installs, following its references.
func (t *Tree) Release(helmRelease *Object) Release {
	spec := specOf[releaseSpec](helmRelease)
	namespace := helmRelease.GetNamespace()
	release := Release{
		Object: helmRelease, Name: releaseName(helmRelease.GetName(), spec),
		TargetNamespace: cmp.Or(spec.TargetNamespace, namespace), StorageNamespace: cmp.Or(spec.StorageNamespace, namespace),
	}

	chart := spec.Chart.Spec
	if spec.ChartRef != nil {
		chart = chartSpec{SourceRef: *spec.ChartRef}
	}
	chart.SourceRef.Namespace = cmp.Or(chart.SourceRef.Namespace, namespace)
	if o := t.find(flux.SourceGroup, chart.SourceRef); o != nil && o.GetKind() == "HelmChart" {
		chart = specOf[chartSpec](o)
		chart.SourceRef.Namespace = o.GetNamespace()
	}

	release.SourceRef, release.Version = chart.SourceRef, chart.Version
	release.ChartPath, release.ValuesFiles, release.IgnoreMissingValuesFiles = chart.Chart, chart.ValuesFiles, chart.IgnoreMissingValuesFiles
	if release.Source = t.find(flux.SourceGroup, chart.SourceRef); release.Source != nil {
		release.URL = release.Source.text("spec", "url")
		if release.Source.GetKind() == "OCIRepository" {
			chart.Chart = release.URL
			release.Version = cmp.Or(release.Source.text("spec", "ref", "semver"), release.Source.text("spec", "ref", "tag"))
			release.Digest = release.Source.text("spec", "ref", "digest")
		}
	}
	if name := strings.Trim(chart.Chart, "./"); name != "" {
		release.Chart = path.Base(name)
	}
	return release
}

// Releases returns the releases of a chart.
func (t *Tree) Releases(chart string) []Release {
	var releases []Release
	for _, o := range t.OfKind(flux.HelmGroup, "HelmRelease") {
		if release := t.Release(o); release.Chart == chart {
			releases = append(releases, release)
		}
	}
	return releases
}

// releaseName follows helm-controller, which shortens a name that is too long
// for Helm.
func releaseName(name string, spec releaseSpec) string {
	const limit, hashLength = 53, 12
	if spec.TargetNamespace != "" {
		name = spec.TargetNamespace + "-" + name
	}
	if name = cmp.Or(spec.ReleaseName, name); len(name) > limit {
		return fmt.Sprintf("%s-%x", name[:limit-hashLength-1], sha256.Sum256([]byte(name)))[:limit]
	}
	return name
}
