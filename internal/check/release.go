package check

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// release is a HelmRelease, or a HelmChart of k3s. Its start stands for the
// install, which creates the chart's objects; ready for their health.
type release struct {
	*object
	// flux is nil for a HelmChart of k3s.
	flux                         *tree.Release
	chart, name, target, storage string
	values                       values
	// known says that facts describes the chart.
	known bool
	facts chartFacts
	// local says that the chart is a folder in git, and so may hold anything.
	local bool
	// rendered says that the chart was read, so that nothing needs to be guessed.
	rendered bool
	// problem may say why it was not.
	problem *tree.Problem
	// makesData says that its programs may create Secrets or ConfigMaps.
	makesData bool
	hint      *clue
}

func readReleases(c *cluster) []*release {
	var releases []*release
	for _, o := range c.byKind[helmRelease] {
		installed := c.tree.Release(o.Object)
		merged, err := c.tree.Values(o.Object)
		releases = append(releases, &release{
			object: o, flux: &installed, values: values{merged: merged, partial: err != nil},
			chart: installed.Chart, name: installed.Name, target: installed.TargetNamespace, storage: installed.StorageNamespace,
			local: slices.Contains([]string{"GitRepository", "Bucket", externalArtifact.Kind}, installed.SourceRef.Kind),
		})
	}
	for _, o := range c.byKind[k3sChart] {
		spec := o.spec()
		r := &release{object: o, chart: path.Base(spec.Text("chart")), name: o.id.name, target: cmp.Or(spec.Text("targetNamespace"), o.id.namespace)}
		err := yaml.Unmarshal([]byte(spec.Text("valuesContent")), &r.values.merged)
		r.values.partial = err != nil || spec.Get("set") != nil || spec.Get("valuesSecrets") != nil
		releases = append(releases, r)
	}
	for _, r := range releases {
		r.facts, r.known = charts[r.chart]
		r.facts = r.facts.at(r.version())
		// This chart runs any program, and some programs register their own CRDs.
		if program := charts[r.id.name]; r.chart == appTemplate && program.registers {
			r.facts = program
		}
		// Other vendors call a chart this too.
		if r.chart == "kubernetes-operator" && !strings.Contains(r.name+r.url(), "netbird") && r.values.get("netbirdAPI") == nil {
			r.facts, r.known = chartFacts{}, false
		}
		// A folder in git may only wrap the chart of its name.
		if r.local {
			r.facts, r.known = chartFacts{groups: r.facts.groups}, false
		}
		// Most charts render whatever is put under such a key.
		r.known = r.known && !slices.ContainsFunc(extraObjectKeys, func(key string) bool { return r.values.get(key) != nil })
	}
	return releases
}

var extraObjectKeys = []string{"extraObjects", "extraManifests", "extraDeploy", "extraResources", "rawResources"}

func (r *release) url() string {
	if r.flux == nil {
		return r.spec().Text("repo")
	}
	return r.flux.URL
}

// version is the chart's, or a range. It is empty where git does not tell.
func (r *release) version() string {
	switch {
	case r.flux == nil:
		return cmp.Or(r.spec().Text("version"), "*")
	case r.local:
		return ""
	case r.flux.Digest != "":
		return r.flux.Version
	}
	return cmp.Or(r.flux.Version, "*")
}

func (r *release) remote() bool { return r.spec().Get("kubeConfig") != nil }

func (r *release) createsNamespace() bool {
	spec := r.spec()
	return !r.remote() && (spec.Get("createNamespace") == true ||
		spec.Get("install", "createNamespace") == true && spec.Text("targetNamespace") != "")
}

// crdSwitch says what to set so that the chart brings its CRDs, if it is sure to leave them out.
func (r *release) crdSwitch() string {
	if install := r.spec().Map("install"); r.facts.crdFolder && (install.Text("crds") == "Skip" || install.Bool("skipCRDs")) {
		return "install.crds: Create"
	}
	if len(r.facts.crdsWhen) == 0 || slices.ContainsFunc(r.facts.crdsWhen, func(name string) bool {
		on, sure := r.values.flag(name, !r.facts.crdsOptIn)
		return on || !sure
	}) {
		return ""
	}
	return r.facts.crdsWhen[0] + ": true in the values"
}

func (r *release) clue() clue {
	if r.hint == nil {
		found := clueOf(r.chart, r.id.name)
		found.general = len(wordsOf(r.chart)) == 0
		r.hint = &found
	}
	return *r.hint
}

// isNamedIn says that an object is named as the release's chart would name one.
func (r *release) isNamedIn(name string) bool {
	return slices.ContainsFunc([]any{r.name, r.id.name, r.chart, r.values.get("fullnameOverride"), r.values.get("nameOverride"),
		r.values.get("global.fullnameOverride"), r.values.get("global.nameOverride")}, func(value any) bool {
		own, _ := value.(string)
		return own != "" && strings.Contains(name, own)
	})
}

// podsOf is the step that the release's pods hold up.
func podsOf(c *cluster, r *release) *step {
	if r.spec().Bool("install", "disableWait") {
		return c.aside(r.object)
	}
	return r.ready
}
