package check

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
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
}

func (c *cluster) readReleases() []*release {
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

var extraObjectKeys = []string{"extraObjects", "extraManifests", "extraDeploy", "extraResources"}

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

// withholdsCRDs says that the chart's switch for its CRDs is off.
func (r *release) withholdsCRDs() bool {
	return len(r.facts.crdsWhen) > 0 && !slices.ContainsFunc(r.facts.crdsWhen, func(name string) bool {
		on, sure := r.values.flag(name, false)
		return on || !sure
	})
}

// values are a release's, with valuesFrom merged in. They may hold secrets.
type values struct {
	merged nested.Fields
	// partial says that some of them cannot be read.
	partial bool
	words   map[string]bool
}

// get takes a path with dots.
func (v *values) get(name string) any { return v.merged.Get(strings.Split(name, ".")...) }

// flag reads a switch, and says whether that is the last word on it.
func (v *values) flag(name string, byDefault bool) (on, sure bool) {
	switch value := v.get(name).(type) {
	case nil:
		return byDefault, !v.partial
	case bool:
		return value, true
	default:
		return true, false
	}
}

// mention says whether name is a key or a string among the values.
func (v *values) mention(name string) bool {
	if v.words == nil {
		v.words = map[string]bool{}
		collectWords(v.words, v.merged)
	}
	return v.words[name]
}
