package chart

import (
	"errors"
	"fmt"
	"path"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// renderTimeout ends the wait for a template that loops.
const renderTimeout = 2 * time.Minute

// Puller gets the charts that git does not hold. It must be safe for concurrent use.
type Puller interface {
	// Chart gives nil for a release whose source it does not pull from.
	Chart(*tree.Tree, tree.Release) (*helm.Chart, error)
	// Dependency gets what a chart's folder lists and lacks.
	Dependency(*tree.Tree, tree.Release, helm.Source) (*helm.Chart, error)
}

// Offline is the tree.ChartRenderer that reads the charts in git, and contacts nothing.
func Offline(t *tree.Tree, request tree.ChartRequest) tree.Rendering {
	return Renderer(noPuller{})(t, request)
}

type noPuller struct{}

func (noPuller) Chart(*tree.Tree, tree.Release) (*helm.Chart, error) { return nil, nil }

func (noPuller) Dependency(_ *tree.Tree, _ tree.Release, wanted helm.Source) (*helm.Chart, error) {
	return nil, fmt.Errorf("it depends on chart %s, which only `check --online` pulls", wanted.Chart)
}

// Renderer renders each release as helm-controller would on an empty cluster.
func Renderer(puller Puller) tree.ChartRenderer {
	return func(t *tree.Tree, request tree.ChartRequest) tree.Rendering {
		values := valuesOf(t, request.Object)
		manifests, err := render(t, request, values, puller)
		switch {
		case err != nil:
			return tree.Rendering{Problem: problemOf(err, values)}
		case manifests == nil:
			return tree.Rendering{}
		}
		values.conceal(request.Release, manifests.Objects, manifests.Hooks)
		return tree.Rendering{Read: true, CRDs: manifests.CRDs, Objects: manifests.Objects, Hooks: manifests.Hooks}
	}
}

func render(t *tree.Tree, request tree.ChartRequest, values values, puller Puller) (*helm.Manifests, error) {
	loaded, err := load(t, request, puller)
	if loaded == nil || err != nil {
		return nil, err
	}
	if values.unknown != nil {
		return nil, values.unknown
	}
	spec := nested.Map(request.Object.Unstructured, "spec")
	assumed := helm.Assumptions{Kubernetes: request.Kubernetes, SkipSchema: values.vague || nested.Bool(spec, "install", "disableSchemaValidation")}
	if assumed.Defaults, err = defaultsOf(request, loaded); err != nil {
		return nil, err
	}
	release := helm.Release{
		Name: request.Name, Namespace: request.TargetNamespace, Chart: loaded, Values: values.merged,
		PostRenderers: nested.Value[[]any](spec, "postRenderers"), SkipHooks: nested.Bool(spec, "install", "disableHooks"),
		SkipCRDs: nested.Bool(spec, "install", "skipCRDs") || nested.Text(spec, "install", "crds") == "Skip",
	}
	var manifests helm.Manifests
	done := make(chan error, 1)
	go func() {
		var err error
		manifests, err = helm.Template(release, assumed)
		done <- err
	}()
	select {
	case err := <-done:
		return &manifests, err
	case <-time.After(renderTimeout):
		return nil, fmt.Errorf("its templates take more than %s", renderTimeout)
	}
}

func load(t *tree.Tree, request tree.ChartRequest, puller Puller) (*helm.Chart, error) {
	if request.Folders == nil {
		return puller.Chart(t, request.Release)
	}
	dir := request.ChartPath
	// An ExternalArtifact is the chart's archive, which has one folder at its top.
	if dir == "" {
		files, err := request.Folders(".")
		if err != nil {
			return nil, err
		}
		for name := range files {
			if isChart, _ := path.Match("*/Chart.yaml", name); isChart {
				dir = max(dir, path.Dir(name))
			}
		}
		if dir == "" {
			return nil, nil
		}
	}
	return helm.Load(request.Folders, dir, func(wanted helm.Source) (*helm.Chart, error) {
		return puller.Dependency(t, request.Release, wanted)
	})
}

// defaultsOf merges valuesFiles, which stand in for the chart's values.yaml. They
// lie in the source of a chart that is a folder, and in any other chart itself.
func defaultsOf(request tree.ChartRequest, loaded *helm.Chart) (defaults map[string]any, _ error) {
	for _, name := range request.ValuesFiles {
		text, found := loaded.File(name)
		if request.Folders != nil {
			files, err := request.Folders(name)
			if problem, ok := errors.AsType[*tree.Problem](err); ok && (problem.Kind != tree.MissingPath || !request.IgnoreMissingValuesFiles) {
				return nil, err
			}
			text, found = files["."]
		}
		var more map[string]any
		switch {
		case !found && request.IgnoreMissingValuesFiles:
			continue
		case !found || yaml.Unmarshal(text, &more) != nil:
			return nil, &helm.Failure{Summary: name + " of valuesFiles is missing, or is not a values file", Certain: true}
		}
		defaults = tree.MergeValues(defaults, more)
	}
	return defaults, nil
}

func problemOf(err error, values values) *tree.Problem {
	if problem, ok := errors.AsType[*tree.Problem](err); ok {
		return problem
	}
	problem := &tree.Problem{Kind: tree.NotRendered, Message: err.Error()}
	failure, failed := errors.AsType[*helm.Failure](err)
	switch {
	case errors.Is(err, download.ErrGone):
		problem.Kind = tree.Gone
	case !failed || values.vague:
	case failure.Certain:
		problem.Kind = tree.BuildFailed
	default:
		problem.Kind = tree.MayFail
	}
	// A template can quote a value in any form, so no mask would do.
	if failed && failure.Detail != "" && !values.confidential {
		problem.Message += ": " + failure.Detail
	}
	return problem
}
