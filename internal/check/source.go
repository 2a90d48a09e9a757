package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

func isSource(k kind) bool { return k.Group == flux.SourceGroup }

func sourceOf(k *tree.Kustomization) id {
	ref := k.Spec.SourceRef
	return id{kind{Group: flux.SourceGroup, Kind: ref.Kind}, cmp.Or(ref.Namespace, k.Namespace), ref.Name}
}

// sourceRefs are the sources that o reads, and the field that names them.
func sourceRefs(o *object) (field string, refs []nested.Fields) {
	switch spec := o.spec(); {
	case o.is(kustomization), o.is(kind{Group: flux.SourceGroup, Kind: "HelmChart"}):
		return "sourceRef", []nested.Fields{spec.Map("sourceRef")}
	case o.is(helmRelease) && spec.Get("chartRef") != nil:
		return "chartRef", []nested.Fields{spec.Map("chartRef")}
	case o.is(helmRelease):
		return "chart", []nested.Fields{spec.Map("chart", "spec", "sourceRef")}
	case o.is(artifactGenerator):
		return "sources", spec.Maps("sources")
	}
	return "", nil
}

func checkSources(c *cluster) {
	generated := map[id][]*step{}
	var patterned []*step
	for _, o := range c.byKind[artifactGenerator] {
		for _, artifact := range o.spec().Maps("artifacts") {
			name := id{externalArtifact, o.id.namespace, artifact.Text("name")}
			generated[name] = append(generated[name], o.ready)
		}
		if o.spec().Text("pathPattern") != "" {
			patterned = append(patterned, o.ready)
		}
	}
	for _, o := range c.objects {
		field, refs := sourceRefs(o)
		for _, ref := range refs {
			source := id{kind{Group: flux.SourceGroup, Kind: ref.Text("kind")}, cmp.Or(ref.Text("namespace"), o.id.namespace), ref.Text("name")}
			if source.name == "" || source.namespace == "" || source.vague() || c.given[source] || o.by == nil {
				continue
			}
			// A source that lacks its namespace has a finding of its own.
			if c.find(source) == nil && c.find(id{kind: source.kind, name: source.name}) != nil {
				continue
			}
			n := needFlux(c, o, source, &fault{
				rule: RuleMissingSource, field: field, claim: fmt.Sprintf("%s reads %s", o, source),
				fix:     "commit the source, or correct the reference; a reference with no namespace is looked for in the object's own namespace",
				loopFix: "move the source into a Kustomization that is applied first",
			})
			if source.kind == externalArtifact && len(n.from) == 0 {
				if n.from = generated[source]; len(n.from) == 0 {
					n.from = patterned
				}
			}
			o.start.need(n)
		}
	}
}

// needFlux is o's need for another of Flux's objects to be Ready.
func needFlux(c *cluster, o *object, target id, f *fault) *need {
	f.at, f.target, f.waits = o, target, true
	n := &need{from: c.healthy(target), present: c.exists(target), fault: f}
	if len(n.from) == 0 {
		n.perhaps = slices.Concat(c.suspects(target, false), fluxCharts(c, target))
	}
	return n
}

// fluxCharts are the unknown charts that may hold one of Flux's own objects:
// those about Flux, those with the kind in their values, and those in git.
func fluxCharts(c *cluster, target id) []*step {
	var steps []*step
	for _, r := range c.releases {
		if !r.known && (r.local || strings.Contains(r.chart, "flux") || r.values.mention(target.Kind)) {
			steps = append(steps, r.start)
		}
	}
	return steps
}
