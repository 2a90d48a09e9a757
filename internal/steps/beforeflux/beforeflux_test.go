package beforeflux_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/lab/registry"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/beforeflux"
	"github.com/pilotlight-sh/pilotlight/internal/steps/install"
	"github.com/pilotlight-sh/pilotlight/internal/steps/preflight"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
)

const (
	mark      = `annotations: {pilotlight.sh/before-flux: "true"}`
	namespace = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: net, labels: {pod-security.kubernetes.io/enforce: privileged}}\nspec: {}\n"
	offline   = `apiVersion: v1
kind: Node
metadata: {name: pi}
status: {conditions: [{type: Ready, status: "False", message: "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"}]}
`
	agent   = "---\napiVersion: apps/v1\nkind: DaemonSet\nmetadata: {namespace: net, name: %s}\nspec: {template: {spec: {hostNetwork: true}}}\n"
	widget  = "---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {namespace: net, name: first, " + mark + "}\n"
	monitor = `{{ if .Values.monitor }}{{ if not (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}{{ fail "no CRDs" }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: cilium}
{{ end }}`
)

var charts = map[string]registry.Chart{
	"cilium":                   {"templates/agent.yaml": fmt.Sprintf(agent, "cilium"), "templates/monitor.yaml": monitor},
	"tigera-operator":          {"templates/installation.yaml": "apiVersion: operator.tigera.io/v1\nkind: Installation\nmetadata: {name: default}\n"},
	"crd.projectcalico.org.v1": {"templates/crd.yaml": pipelinetest.CRD("operator.tigera.io/v1", "Installation")},
	"widgets": {
		"crds/crd.yaml":       pipelinetest.CRD("example.com/v1", "Widget"),
		"templates/hook.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: post-install}}\n",
	},
}

// release is a HelmRelease in the namespace net, with its source.
func release(chart, metadata, spec string) string {
	return fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {namespace: net, name: %[1]s}
spec: {url: "$CHARTS/%[2]s", ref: {tag: 1.0.0}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {namespace: net, name: %[1]s, %[3]s}
spec: {chartRef: {kind: OCIRepository, name: %[1]s}, %[4]s}
`, strings.ReplaceAll(chart, ".", "-"), chart, metadata, spec)
}

func marked(crd string) string {
	return strings.Replace(crd, "metadata: {", "metadata: {"+mark+", ", 1)
}

func rebuild(cluster string, inGit ...string) pipelinetest.World {
	return pipelinetest.World{Flux: pipelinetest.FluxInGit, Objects: cluster, Files: map[string]string{"clusters/home/net.yaml": namespace + strings.Join(inGit, "")}}
}

// check gives the registry of each case the charts.
func check(t *testing.T, cases pipelinetest.Cases, steps func() []pipeline.Step) {
	for name, c := range cases {
		given := c.Given
		c.Given = func(t *testing.T, s *pipelinetest.Scene) {
			for name, chart := range charts {
				if err := s.Registry.PushChart(name, "1.0.0", chart); err != nil {
					t.Fatal(err)
				}
			}
			if given != nil {
				given(t, s)
			}
		}
		cases[name] = c
	}
	cases.Check(t, func(*pipelinetest.Scene) []pipeline.Step { return steps() })
}

func has(kind, name string, want bool) func(*testing.T, *pipelinetest.Scene, *pipelinetest.Outcome) {
	return func(t *testing.T, s *pipelinetest.Scene, _ *pipelinetest.Outcome) {
		if got := s.Cluster.Get(kind, "net", name) != nil; got != want {
			t.Errorf("the cluster has the %s %s: %t", kind, name, got)
		}
	}
}

func installed(status string) func(*testing.T, *pipelinetest.Scene) {
	return func(_ *testing.T, s *pipelinetest.Scene) {
		s.PutRelease(pipelinetest.Release{Namespace: "net", Name: "cilium", Chart: "cilium", Version: "0.9.0", Status: status, Manifest: fmt.Sprintf(agent, "cilium")})
	}
}

func waits(_ *testing.T, s *pipelinetest.Scene) { s.Wait = pipeline.WaitTree }

func TestNetworkPlugin(t *testing.T) {
	cilium, first := release("cilium", "", ""), []string{"create Namespace net", "create Release net/cilium"}
	running := rebuild(offline, cilium)
	running.Flux = pipelinetest.FluxUp
	substituted := rebuild(offline, `---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {namespace: flux-system, name: net}
spec: {path: ./net, sourceRef: {kind: GitRepository, name: flux-system}, postBuild: {substituteFrom: [{kind: Secret, name: by-hand}]}}
`)
	substituted.Files["net/cilium.yaml"] = release("cilium", "", `values: {cidr: "${PODS}"}`)

	inGit := func(chartPath string) pipelinetest.World {
		world := rebuild(offline, `---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {namespace: net, name: flannel}
spec: {chart: {spec: {chart: `+chartPath+`, version: 9.9.9, valuesFiles: [charts/pi.yaml], sourceRef: {kind: GitRepository, namespace: flux-system, name: flux-system}}}}
`)
		world.Files["charts/flannel/Chart.yaml"], world.Files["charts/pi.yaml"] = "apiVersion: v2\nname: flannel\nversion: 1.0.0\n", "agent: on-a-pi\n"
		world.Files["charts/flannel/templates/agent.yaml"] = fmt.Sprintf(agent, "{{ .Values.agent }}")
		return world
	}

	check(t, pipelinetest.Cases{
		"a chart in git, with a values file": {World: inGit("./charts/flannel"), Writes: []string{first[0], "create Release net/flannel"}, Then: has("DaemonSet", "on-a-pi", true)},
		"a chart that git lacks":             {World: inGit("./gone/flannel"), Refusal: []string{"cannot read the chart flannel"}},

		"nodes with a network leave it to Flux": {World: rebuild("", cilium)},
		"so does a node that joins":             {World: rebuild(strings.Replace(offline, "name: pi", "name: new", 1), cilium)},
		"nodes with none get it first": {
			World: rebuild(offline, cilium), Writes: first, Says: []string{"the nodes have no network, so Cilium goes in before Flux"},
			Then: func(t *testing.T, s *pipelinetest.Scene, o *pipelinetest.Outcome) {
				o.NeverSaid("is not Ready")
				owner := nested.Text(s.Cluster.Get("DaemonSet", "net", "cilium"), "metadata", "labels", "helm.toolkit.fluxcd.io/name")
				if level := s.Cluster.Get("Namespace", "", "net").GetLabels()["pod-security.kubernetes.io/enforce"]; owner != "cilium" || level != "privileged" {
					t.Errorf("the agent belongs to %q, and its namespace is %q", owner, level)
				}
			},
		},
		"a dry run":                      {World: rebuild(offline, cilium), Given: func(_ *testing.T, s *pipelinetest.Scene) { s.DryRun = true }, Writes: first},
		"a marked one goes first anyway": {World: rebuild("", release("cilium", mark, "")), Writes: first},
		"a kind that only Flux brings is left out": {
			World: rebuild(offline, release("cilium", "", "values: {monitor: true}")), Writes: first, Says: []string{"without its objects of the kind ServiceMonitor"},
		},
		"a kind whose CRD is marked is not": {
			World:  rebuild(offline, release("cilium", "", "values: {monitor: true}"), marked(pipelinetest.CRD("monitoring.coreos.com/v1", "ServiceMonitor"))),
			Writes: []string{first[0], "create CustomResourceDefinition servicemonitors.monitoring.coreos.com", first[1]}, Then: has("ServiceMonitor", "cilium", true),
		},
		"Calico follows its CRDs": {
			World:  rebuild(offline, release("tigera-operator", "", ""), release("crd.projectcalico.org.v1", "", "")),
			Writes: []string{first[0], "create Release net/crd-projectcalico-org-v1", "create Release net/tigera-operator"}, Then: has("Installation", "default", true),
		},
		"Calico without them": {World: rebuild(offline, release("tigera-operator", "", "")), Refusal: []string{"Calico does nothing without its Installation"}},
		"Flannel's manifests": {World: rebuild(offline, fmt.Sprintf(agent, "kube-flannel-ds")), Writes: []string{first[0], "create DaemonSet net/kube-flannel-ds"}},

		"an install that was cut short is finished, although the nodes are Ready": {
			World: rebuild(namespace, cilium), Given: installed("pending-install"), Writes: []string{"update Release net/cilium"}, Then: has("DaemonSet", "cilium", true),
		},
		"one that was made by hand, and works, stays":   {World: rebuild(namespace, cilium), Given: installed("deployed")},
		"one that does not work follows git":            {World: rebuild(offline+namespace, cilium), Given: installed("deployed"), Writes: []string{"update Release net/cilium"}},
		"one that Flux owns gets only its lost objects": {World: running, Given: installed("deployed"), Writes: []string{"create DaemonSet net/cilium"}},

		"two plug-ins":             {World: rebuild(offline, cilium, release("flannel", "", "")), Refusal: []string{"several network plug-ins: Cilium, Flannel", "pilotlight.sh/before-flux"}},
		"a chart that is gone":     {World: rebuild(offline, release("flannel", "", "")), Refusal: []string{"flannel"}},
		"a variable with no value": {World: substituted, Refusal: []string{"one of its variables has no value", "net/cilium.yaml", "--seed"}},
		"no plug-in":               {World: rebuild(offline), Given: waits, Refusal: []string{"git has no network plug-in"}},
		"no plug-in, but one is starting": {
			World: rebuild(offline + fmt.Sprintf(agent, "kube-router")), Given: waits, Says: []string{"node pi is not Ready, since it has no network plug-in"},
		},
		"no plug-in, on a k3s that is starting its own": {
			World: rebuild(strings.Replace(offline, "name: pi", `name: pi, annotations: {k3s.io/node-args: '["server"]'}`, 1)), Given: waits,
		},
		"no plug-in, on a k3s that has none": {
			World: rebuild(strings.Replace(offline, "name: pi", `name: pi, annotations: {k3s.io/node-args: '["server","--flannel-backend","none"]'}`, 1)), Given: waits,
			Refusal: []string{"git has no network plug-in"},
		},
	}, func() []pipeline.Step { return []pipeline.Step{preflight.ClusterIsFit(), beforeflux.New().Step()} })
}

func TestMarkedObjects(t *testing.T) {
	crd := marked(pipelinetest.CRD("example.com/v1", "Widget"))
	running := rebuild("", crd, widget, release("widgets", mark, ""))
	running.Flux = pipelinetest.FluxUp
	check(t, pipelinetest.Cases{
		"a CRD and its object": {
			World: rebuild("", crd, widget), Writes: []string{"create Namespace net", "create CustomResourceDefinition widgets.example.com", "create Widget net/first"},
		},
		"an object follows the release that has its CRD, whose hooks run": {
			World:  rebuild("", widget, release("widgets", mark, "")),
			Writes: []string{"create Namespace net", "create Release net/widgets", "create Widget net/first"}, Then: has("ConfigMap", "hook", true),
		},
		"hooks that git turns off": {
			World:  rebuild(namespace, release("widgets", mark, "install: {disableHooks: true}")),
			Writes: []string{"create Release net/widgets"}, Then: has("ConfigMap", "hook", false),
		},
		"a release follows the plug-in": {
			World: rebuild(offline+namespace, release("widgets", mark, ""), release("cilium", "", "")), Writes: []string{"create Release net/cilium", "create Release net/widgets"},
		},
		"CRDs that git skips":         {World: rebuild("", widget, release("widgets", mark, "install: {crds: Skip}")), Refusal: []string{"nothing before it brings the kind Widget"}},
		"a CRD that is not marked":    {World: rebuild("", widget, pipelinetest.CRD("example.com/v1", "Widget")), Refusal: []string{"nothing before it brings the kind Widget"}},
		"a Flux that runs sees to it": {World: running},
		"a Kustomization of another source": {
			World: rebuild("", "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {namespace: net, name: crds, "+mark+"}\nspec: {sourceRef: {kind: GitRepository, name: upstream}}\n"),
			Says:  []string{"Kustomization net/crds is to go in before Flux, but not all of it can be read"},
		},
	}, func() []pipeline.Step { return []pipeline.Step{beforeflux.New().Step()} })
}

func TestTheOperatorMayUseAMarkedKind(t *testing.T) {
	crd := pipelinetest.CRD("example.com/v1", "Widget")
	needsWidget := func(t *testing.T, s *pipelinetest.Scene) {
		chart := registry.Chart{"templates/all.yaml": pipelinetest.CRD("fluxcd.controlplane.io/v1", "FluxInstance") + "---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {name: own}\n"}
		for _, version := range []string{"0.59.0", "0.60.0"} {
			if err := s.Registry.PushChart("flux-operator", version, chart); err != nil {
				t.Fatal(err)
			}
		}
	}
	check(t, pipelinetest.Cases{
		"marked": {
			World: rebuild("", marked(crd)), Given: needsWidget,
			Writes: []string{"create Namespace flux-system", "create CustomResourceDefinition widgets.example.com", "create Release flux-system/flux-operator"},
		},
		"not marked": {World: rebuild("", crd), Given: needsWidget, Refusal: []string{"Widget (example.com/v1)", "pilotlight.sh/before-flux"}},
	}, func() []pipeline.Step {
		prelude := beforeflux.New()
		return []pipeline.Step{seed.Namespaces(), prelude.Step(), install.Wanted{}.StartOperator(prelude.Kinds)}
	})
}

func TestRehearsal(t *testing.T) {
	check(t, pipelinetest.Cases{
		"nodes with no network": {World: rebuild(offline, release("cilium", "", "")), Refusal: []string{"a rehearsal installs no network plug-in"}},
		"even a marked plug-in, what is held, and hooks stay out": {
			World:  rebuild(namespace, release("cilium", mark, ""), release("widgets", mark, ""), widget),
			Writes: []string{"create Release net/widgets"}, Then: has("ConfigMap", "hook", false),
		},
	}, func() []pipeline.Step {
		return []pipeline.Step{beforeflux.ForRehearsal(func(object *tree.Object) bool { return object.GetKind() == "Widget" }).Step()}
	})
}

func TestTheWaitForTheNetwork(t *testing.T) {
	const stuck = `---
apiVersion: v1
kind: Pod
metadata: {namespace: net, name: agent}
spec: {hostNetwork: true}
status: {containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}
`
	s := rebuild(offline+stuck, fmt.Sprintf(agent, "kube-flannel-ds")).Start(t)
	s.Wait = pipeline.WaitTree
	run := func(before beforeWait) *pipelinetest.Outcome { return s.Run(waitHook{beforeflux.New().Step(), before}) }
	run(func(ctx plan.WriteContext) (plan.WriteContext, context.CancelFunc) { return plan.WithTimeout(ctx, 0) }).
		Failed(report.Failed, "Flannel is installed, but no node has a network yet", "Pod net/agent: ImagePullBackOff")
	run(func(ctx plan.WriteContext) (plan.WriteContext, context.CancelFunc) {
		s.Cluster.Put(strings.Replace(offline, `"False"`, `"True"`, 1))
		return plan.WithCancel(ctx)
	}).WroteNothing().Said("Wait for the network of Flannel")
}

// waitHook is the Prelude's step, with a say in the context of its last change.
type waitHook struct {
	pipeline.Step
	before beforeWait
}

type beforeWait func(plan.WriteContext) (plan.WriteContext, context.CancelFunc)

func (h waitHook) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	changes, err := h.Step.Plan(ctx, view)
	wait := changes[len(changes)-1]
	apply := wait.Apply
	wait.Apply = func(ctx plan.WriteContext) error {
		ctx, cancel := h.before(ctx)
		defer cancel()
		return apply(ctx)
	}
	return changes, err
}
