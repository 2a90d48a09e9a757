package tree

import (
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// ChartRenderer renders a release's first install. It must be safe for concurrent use.
type ChartRenderer func(*Tree, ChartRequest) Rendering

// ChartRequest is a release whose chart is wanted.
type ChartRequest struct {
	Release
	// Kubernetes is the cluster's version, such as "1.36".
	Kubernetes string
	// Folders is nil unless the chart lies in a source that the tree has read. It
	// gives the files below a path by their relative names, or a file as ".".
	// Its errors are Problems.
	Folders func(path string) (map[string][]byte, error)
}

// Rendering is what a ChartRenderer makes of a release.
type Rendering struct {
	// Read says that the three lists are all that the install creates.
	Read bool
	// CRDs come before Objects. Hooks come before or after them.
	CRDs, Objects, Hooks []*unstructured.Unstructured
	// Problem may say why it was not read. It needs no place.
	Problem *Problem
}

// Chart is a Rendering whose objects have the place of their HelmRelease.
type Chart struct {
	Read                 bool
	CRDs, Objects, Hooks []*Object
	Problem              *Problem
}

// Charts renders, with Options.Helm, the chart of each HelmRelease. A chart's
// objects are no part of the Tree: Flux does not apply them, Helm does.
func Charts(t *Tree, kubernetes string) map[*Object]*Chart {
	const atOnce = 6 // Most of the time goes into waiting for hosts.
	charts := map[*Object]*Chart{}
	if t.helm == nil {
		return charts
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, o := range t.OfKind(flux.HelmGroup, flux.HelmRelease) {
		chart := &Chart{}
		charts[o] = chart
		group.Go(func() error {
			*chart = renderChart(t, ChartRequest{Release: t.Release(o), Kubernetes: kubernetes})
			return nil
		})
	}
	_ = group.Wait() // No task returns an error.
	return charts
}

// ChartFolders gives the Folders of a ChartRequest.
func ChartFolders(t *Tree, release Release) func(path string) (map[string][]byte, error) {
	if files := t.chartSources[release.SourceRef].files; files != nil {
		return files.folder
	}
	return nil
}

func renderChart(t *Tree, request ChartRequest) Chart {
	var rendering Rendering
	if source := t.chartSources[request.SourceRef]; source.fault != nil {
		rendering.Problem = &source.fault.Problem
	} else {
		request.Folders = ChartFolders(t, request.Release)
		rendering = t.helm(t, request)
	}
	release := request.Object
	place := func(contents []*unstructured.Unstructured) (objects []*Object) {
		for _, content := range contents {
			objects = append(objects, &Object{Unstructured: content, File: release.File, Line: release.Line, Owner: release.Owner, Release: release})
		}
		return objects
	}
	return Chart{Read: rendering.Read, CRDs: place(rendering.CRDs), Objects: place(rendering.Objects), Hooks: place(rendering.Hooks), Problem: rendering.Problem}
}

// chartSource has the files of a source that holds charts as folders, or says why not.
type chartSource struct {
	files *artifact
	fault *fault
}

// findChartSources keeps what Charts needs of the last round.
func (r *round) findChartSources() {
	t := r.tree
	t.helm, t.chartSources = r.options.Helm, map[Ref]chartSource{}
	if t.helm == nil {
		return
	}
	for _, o := range t.OfKind(flux.HelmGroup, flux.HelmRelease) {
		var source chartSource
		ref := t.Release(o).SourceRef
		if request, generated := r.artifactRequests()[ref]; generated {
			made := r.generate(request)
			source = chartSource{made.files, made.fault}
		} else if ref.Kind == flux.GitRepository {
			_, source.files, source.fault = r.resolveSource(ref)
		}
		t.chartSources[ref] = source
	}
}

func (a *artifact) folder(dir string) (map[string][]byte, error) {
	dir = cleanPath(dir)
	if !a.exists(dir) {
		return nil, &a.missing(dir).Problem
	}
	for _, opaque := range a.opaque {
		if Within(dir, opaque) {
			return nil, &a.missing(opaque).Problem
		}
	}
	files, size := map[string][]byte{}, 0
	for queue := []string{dir}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if queue = append(queue, a.dirs[name]...); a.isDir(name) {
			continue
		}
		data, f := a.repo.read(a.files[name])
		if size += len(data); f != nil || size > maxBuildBytes {
			return nil, &Problem{Kind: NotRendered, Message: dir + " is too large for a chart, or has a file that cannot be read"}
		}
		if name == dir {
			name = "."
		}
		files[strings.TrimPrefix(name, dir+"/")] = data
	}
	return files, nil
}
