package helm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/ssa/utils"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Assumptions are what Template takes for granted in place of a cluster.
type Assumptions struct {
	// Kubernetes is a version such as "1.36".
	Kubernetes string
	// Defaults, if set, replace the chart's values.yaml.
	Defaults map[string]any
	// SkipSchema leaves the values unchecked.
	SkipSchema bool
}

// Manifests are what a first install creates. Their namespaces are as the chart writes them.
type Manifests struct {
	// CRDs are those of the crds folders, which Helm creates before all else.
	CRDs    []*unstructured.Unstructured
	Objects []*unstructured.Unstructured
	// Hooks run before or after the install.
	Hooks []*unstructured.Unstructured
}

// Failure is a chart that cannot be loaded or rendered.
type Failure struct {
	// Summary quotes no value. Detail, which are Helm's words, may.
	Summary, Detail string
	// Certain is unset if the outcome may be another in a real cluster.
	Certain bool
}

func (f *Failure) Error() string { return f.Summary }

// Template renders a first install on an empty cluster, and contacts nothing.
// Every error is a *Failure.
func Template(r Release, assumed Assumptions) (_ Manifests, err error) {
	defer func() {
		if recover() != nil {
			err = &Failure{Summary: "it crashes Helm"}
		}
	}()
	loaded, values, err := r.inputs()
	if err == nil {
		if assumed.Defaults != nil {
			loaded.Values = assumed.Defaults
		}
		err = chartutil.ProcessDependenciesWithMerge(loaded, values)
	}
	if err != nil {
		return Manifests{}, &Failure{Summary: "it cannot be loaded", Detail: oneLine(err)}
	}
	var m Manifests
	for _, file := range loaded.CRDObjects() {
		if r.SkipCRDs {
			break
		}
		if m.CRDs, err = appendObjects(m.CRDs, file.Filename, string(file.File.Data)); err != nil {
			return m, err
		}
	}
	cluster := newEmptyCluster(assumed.Kubernetes, m.CRDs)
	if wanted := loaded.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, assumed.Kubernetes+".0") && !chartutil.IsCompatibleRange(wanted, assumed.Kubernetes+".99") {
		return m, &Failure{Summary: fmt.Sprintf("it needs Kubernetes %s, not %s", wanted, assumed.Kubernetes), Certain: true}
	}
	options := chartutil.ReleaseOptions{Name: r.Name, Namespace: r.Namespace, Revision: 1, IsInstall: true}
	render := func() (map[string]string, error) {
		inputs, err := chartutil.ToRenderValuesWithSchemaValidation(loaded, values, options, &cluster.Capabilities, true)
		if err != nil {
			return nil, err
		}
		if merged, _ := inputs["Values"].(chartutil.Values); !assumed.SkipSchema {
			if err := validate(loaded, merged); err != nil {
				return nil, err
			}
		}
		return engine.RenderWithClientProvider(loaded, inputs, cluster)
	}
	files, err := cluster.renderWithFewestAPIs(render, apisAskedFor(loaded))
	if err != nil {
		return m, templateFailure(err, !cluster.lookedUp)
	}
	return m.add(files, r, !cluster.lookedUp)
}

var (
	placeInChart = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+(?::\d+)?`)
	// aboutAPI matches a complaint that a CRD may end, where apisAskedFor has missed the question.
	aboutAPI = regexp.MustCompile(`\w\.\w+/v\d|CRD|CustomResourceDefinition`)
)

func templateFailure(err error, certain bool) error {
	if _, worded := errors.AsType[*Failure](err); worded {
		return err
	}
	summary := "its templates fail"
	if place := placeInChart.FindString(err.Error()); place != "" {
		summary += " at " + place
	}
	return &Failure{Summary: summary, Detail: oneLine(err), Certain: certain && !aboutAPI.MatchString(err.Error())}
}

// oneLine shortens Helm's words. The last of them name the cause.
func oneLine(err error) string {
	const longest = 300
	text := []rune(strings.Join(strings.Fields(err.Error()), " "))
	if len(text) > longest {
		return "…" + string(text[len(text)-longest:])
	}
	return string(text)
}

// kustomizing keeps post-renderers apart: kustomize has one schema for the whole process.
var kustomizing sync.Mutex

func (m Manifests) add(files map[string]string, r Release, certain bool) (Manifests, error) {
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return m, templateFailure(err, certain)
	}
	for _, hook := range hooks {
		if !r.SkipHooks && (slices.Contains(hook.Events, release.HookPreInstall) || slices.Contains(hook.Events, release.HookPostInstall)) {
			manifests = append(manifests, releaseutil.Manifest{Name: hook.Path, Content: hook.Manifest})
		}
	}
	if len(r.PostRenderers) > 0 {
		var all bytes.Buffer
		for _, manifest := range manifests {
			all.WriteString("---\n" + manifest.Content + "\n")
		}
		kustomizing.Lock()
		defer kustomizing.Unlock()
		changed, err := postRenderer(r).Run(&all)
		if err != nil {
			// Whether hooks go through them depends on the version of Flux.
			return m, &Failure{Summary: "the post-renderers fail", Detail: oneLine(err)}
		}
		manifests = []releaseutil.Manifest{{Name: "the post-renderers", Content: changed.String()}}
	}
	var objects []*unstructured.Unstructured
	for _, manifest := range manifests {
		if objects, err = appendObjects(objects, manifest.Name, manifest.Content); err != nil {
			return m, err
		}
	}
	for _, object := range objects {
		if object.GetAnnotations()[release.HookAnnotation] != "" {
			m.Hooks = append(m.Hooks, object)
		} else {
			m.Objects = append(m.Objects, object)
		}
	}
	return m, nil
}

func appendObjects(objects []*unstructured.Unstructured, file, text string) ([]*unstructured.Unstructured, error) {
	// The comment keeps YAML that starts with a brace from being taken for JSON.
	more, err := utils.ReadObjects(strings.NewReader("#\n" + text))
	if err != nil {
		return nil, &Failure{Summary: "a document of " + file + " is not a Kubernetes object"}
	}
	return append(objects, more...), nil
}

var apiQuestion = regexp.MustCompile(`APIVersions\.Has\s+"([\w./-]+)"`)

// apisAskedFor lists the APIs whose presence a chart's templates test.
func apisAskedFor(c *chart.Chart) []string {
	var apis []string
	for _, template := range c.Templates {
		for _, match := range apiQuestion.FindAllSubmatch(template.Data, -1) {
			apis = append(apis, string(match[1]))
		}
	}
	for _, dependency := range c.Dependencies() {
		apis = append(apis, apisAskedFor(dependency)...)
	}
	slices.Sort(apis)
	return slices.Compact(apis)
}
