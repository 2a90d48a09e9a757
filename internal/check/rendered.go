package check

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// readCharts renders what charts can be read. It comes before any object is
// indexed, since their CRDs tell which kinds have a namespace.
func readCharts(c *cluster) map[*tree.Object]*tree.Chart {
	charts := tree.Charts(c.tree, c.kubernetes.String())
	for _, release := range c.tree.OfKind(helmRelease.Group, helmRelease.Kind) {
		chart := cmp.Or(charts[release], &tree.Chart{})
		for _, o := range slices.Concat(chart.CRDs, chart.Objects, chart.Hooks) {
			spec := nested.Fields(o.Object).Map("spec")
			if _, known := c.scopes[definedBy(spec)]; o.Is(crd.Group, crd.Kind) && !known {
				c.scopes[definedBy(spec)] = spec.Text("scope") != "Cluster"
			}
		}
	}
	return charts
}

// addRendered makes each release whose chart was read an applier of the chart's
// objects, so that every rule judges them, and none guesses at the chart.
func addRendered(c *cluster, charts map[*tree.Object]*tree.Chart) {
	for _, r := range c.releases {
		switch chart := charts[r.Object]; {
		case chart == nil:
		case chart.Problem != nil:
			r.problem = chart.Problem
		case chart.Read && !r.remote():
			addChart(c, r, chart)
		}
	}
}

func addChart(c *cluster, r *release, chart *tree.Chart) {
	install := c.addApplier(r.object, nil)
	for _, source := range chart.CRDs {
		addFromChart(c, r, source, install)
	}
	for _, source := range chart.Objects {
		// Helm resolves the kinds of all objects before it creates the first.
		if o := addFromChart(c, r, source, install); o.is(crd) {
			o.created = install.applied
		}
	}
	hooks := c.addApplier(r.object, nil)
	hooks.applied.follow(install.applied)
	for _, source := range chart.Hooks {
		addFromChart(c, r, source, hooks)
	}

	objects := slices.Concat(install.objects, hooks.objects)
	grants := func(resource string) bool {
		return slices.ContainsFunc(objects, func(o *object) bool { return mayCreate(o, resource) })
	}
	r.rendered, r.makesData = true, grants("secrets") || grants("configmaps")
	// A program that registers its own CRDs does so unseen, so what is known or guessed of it stands.
	if r.facts.registers || grants("customresourcedefinitions") && !slices.ContainsFunc(objects, func(o *object) bool { return o.is(crd) }) {
		r.facts = chartFacts{groups: r.facts.groups, namespaces: r.facts.namespaces, copiesSecrets: r.facts.copiesSecrets, registers: true}
	} else {
		r.facts, r.known = chartFacts{copiesSecrets: r.facts.copiesSecrets}, true
	}
}

func addFromChart(c *cluster, r *release, source *tree.Object, by *applier) *object {
	if source.GetNamespace() == "" {
		source.SetNamespace(r.target) // The index drops it again for a cluster-wide kind.
	}
	o := c.add(source, by)
	if o.start != nil {
		o.start.follow(by.applied)
		if _, workload := podTemplates[o.id.kind]; workload && !r.spec().Bool("install", "disableWait") {
			r.ready.follow(o.ready)
		}
	}
	// What these go on to apply is not followed.
	if o.is(kustomization) || o.is(helmRelease) || o.is(resourceSet) || o.is(k3sChart) {
		by.clues = append(by.clues, clue{words: clueOf(o.id.name).words, private: true})
		c.report(draft{rule: RuleNotChecked, severity: note, at: r.Object, topic: "inside " + r.String(), message: fmt.Sprintf("what %s applies is not read", o)})
	}
	return o
}

// isMadeByOwnChart says that a chart's pod reads what the chart's own programs
// may well create, such as a webhook's certificate. A name that the values give
// is the user's to provide.
func isMadeByOwnChart(c *cluster, u use) bool {
	return u.by.Release != nil && (u.target.kind == secret || u.target.kind == configMap) && slices.ContainsFunc(c.releases, func(r *release) bool {
		return r.Object == u.by.Release && r.makesData && !r.values.mention(u.target.name)
	})
}

// checkCharts says why a chart was not rendered, unless missing-secret does.
func checkCharts(c *cluster) {
	makers := sync.OnceValue(func() *makers { return findMakers(c) })
	for _, r := range c.releases {
		if r.problem != nil && (r.problem.Kind != tree.NotRendered || !slices.ContainsFunc(r.spec().Maps("valuesFrom"), func(ref nested.Fields) bool {
			from, _ := makers().of(use{by: r.object, target: id{kind{Kind: ref.Text("kind")}, r.id.namespace, ref.Text("name")}})
			return len(from) == 0 && !ref.Bool("optional")
		})) {
			reportChart(c, r, *r.problem)
		}
	}
}

func reportChart(c *cluster, r *release, problem tree.Problem) {
	d := draft{
		rule: RuleChartFailed, severity: failure, at: r.Object, stops: r.start,
		message: fmt.Sprintf("the chart of %s does not render: %s", r, problem.Message),
		fix:     "correct the values or the chart, or choose a version that accepts them; `helm template` shows more",
	}
	switch problem.Kind {
	case tree.BuildFailed:
	case tree.MayFail:
		d.severity, d.message = warning, d.message+" (unless it depends on what the cluster has by then)"
	case tree.Gone, tree.MissingPath:
		as := problemRules[problem.Kind]
		d.rule, d.severity, d.fix = as.rule, c.severityOf(problem), as.fix
		d.message, d.topic = fmt.Sprintf("%s cannot get its chart: %s", r, problem.Message), problem.Message
		if d.line = lineOf(r.Object, r.flux.Version, "chart"); r.flux.Source != nil && r.flux.SourceRef.Kind == "OCIRepository" {
			d.file, d.line = r.flux.Source.File, r.flux.Source.LineOf("spec", "ref")
		}
	default:
		d = draft{rule: RuleNotChecked, severity: note, at: r.Object, topic: problem.Message, message: fmt.Sprintf("the chart of %s is not read: %s", r, problem.Message)}
	}
	c.report(d)
}
