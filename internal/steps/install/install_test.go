package install

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/lab/registry"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
)

type (
	scene   = pipelinetest.Scene
	outcome = pipelinetest.Outcome
	texts   = map[string]string
)

const (
	instanceFile = "clusters/home/flux-system/flux-instance.yaml"
	operatorFile = "clusters/home/flux-system/flux-operator.yaml"
	fluxSystem   = "{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}\n---\n"
)

var (
	wiped = pipelinetest.World{Flux: pipelinetest.FluxInGit, Objects: fluxSystem}
	up    = pipelinetest.World{Flux: pipelinetest.FluxUp}

	firstCommit = []string{"create File " + instanceFile, "create File " + operatorFile, "create File clusters/home/flux-system/kustomization.yaml", "create Commit main"}
)

// row is a Case with the user's options.
type row struct {
	options Options
	pipelinetest.Case
}

func checkRows(t *testing.T, rows map[string]row, steps func(Wanted) []pipeline.Step) {
	for name, each := range rows {
		t.Run(name, func(t *testing.T) {
			each.Check(t, func(s *scene) []pipeline.Step {
				each.options.OperatorChart = s.Expand(each.options.OperatorChart)
				wanted, err := Parse(each.options)
				if err != nil {
					t.Fatal(err)
				}
				return steps(wanted)
			})
		})
	}
}

func defining(w Wanted) []pipeline.Step {
	return []pipeline.Step{w.DefineInstance(), w.DefineOperator(), w.CompareWithGit(), w.CheckVersions(), (&publish.Publisher{}).Step()}
}

func edit(t *testing.T, s *scene, file, old, replacement string) {
	t.Helper()
	text := s.Repo.Read(t, file)
	pipelinetest.Contains(t, text, old)
	s.Repo.Commit(t, "Edit by hand", texts{file: strings.Replace(text, old, replacement, 1)})
}

// committed asserts words of a file in git.
func committed(file string, words ...string) func(*testing.T, *scene, *outcome) {
	return func(t *testing.T, s *scene, _ *outcome) { pipelinetest.Contains(t, s.Repo.Read(t, file), words...) }
}

func TestWhatAFirstRunCommits(t *testing.T) {
	const values = "\ufeff# Our Flux\r\ninstance:\r\n  commonMetadata:\r\n    labels: {owner: \"yes\"}\r\n\r\n"
	checkRows(t, map[string]row{
		"the defaults": {Case: pipelinetest.Case{
			Writes: firstCommit, Then: committed(instanceFile, "version: 2.9.5", "size: small", "ref: refs/heads/main", "pullSecret: flux-system", "/spec/decryption", "value: Orphan"),
		}},
		"the options, over a values file": {Options{ClusterSize: "medium", InstanceValues: []byte(values)}, pipelinetest.Case{
			Writes: firstCommit, Then: committed(instanceFile, "size: medium", `owner: "yes"`),
		}},
		"the Flux that an older operator ships": {Options{OperatorVersion: "0.58.1"}, pipelinetest.Case{Writes: firstCommit, Then: committed(instanceFile, "version: 2.9.4")}},
		"no Secret for a public repository": {Case: pipelinetest.Case{
			Given: func(_ *testing.T, s *scene) {
				s.Repo.SetPublic(true)
				s.Trust(s.Git.CA)
			},
			Writes: firstCommit, Then: func(t *testing.T, s *scene, _ *outcome) {
				pipelinetest.Lacks(t, s.Repo.Read(t, instanceFile), "pullSecret")
			},
		}},
		"the host's default branch": {Case: pipelinetest.Case{
			Given: func(t *testing.T, s *scene) {
				s.Repo.Git(t, "symbolic-ref", "HEAD", "refs/heads/master")
				s.Repo.Commit(t, "Start", texts{"README.md": "The fleet.\n"})
			},
			Writes: append(firstCommit[:3:3], "create Commit master"), Then: committed(instanceFile, "ref: refs/heads/master"),
		}},

		"a Flux that the operator lacks": {Options{Version: "2.9.5", OperatorVersion: "0.58.1"}, pipelinetest.Case{Refusal: []string{"0.58.1 cannot install Flux 2.9.5"}}},
		"a Flux that is too new":         {Options{Version: "2.11.0"}, pipelinetest.Case{Refusal: []string{"cannot install Flux 2.11.0", "--operator-version"}}},
		"a Kubernetes that is too old": {Case: pipelinetest.Case{
			Given: func(_ *testing.T, s *scene) { s.Cluster.SetVersion("v1.30.4+k3s1") }, Refusal: []string{"needs Kubernetes 1.33", "1.30.4"},
		}},
	}, defining)
}

func TestAFluxThatOnlyTheClusterHasIsWrittenDown(t *testing.T) {
	instance := pipelinetest.CRD(flux.OperatorAPI, flux.Instance) + pipelinetest.Controller("flux-system", flux.Operator, "0.58.1") + `---
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec: {distribution: {version: 2.8.x, registry: ghcr.io/fluxcd}}
status: {lastAppliedRevision: v2.8.8@sha256:0}
---
`
	const ownRoot = `
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet, namespace: flux-system}, spec: {interval: 1m, url: "$URL", ref: {branch: main}, secretRef: {name: login}}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: fleet, namespace: flux-system}, spec: {interval: 10m, path: ./clusters/home, prune: false, sourceRef: {kind: GitRepository, name: fleet}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: flux-system}}`
	release := func(values map[string]any) func(*testing.T, *scene) {
		return func(_ *testing.T, s *scene) {
			s.PutRelease(pipelinetest.Release{Namespace: "flux-system", Name: flux.Operator, Chart: flux.Operator, Version: "0.58.1", Values: values})
		}
	}
	pipelinetest.Cases{
		"with its exact versions and values": {
			World: pipelinetest.World{Objects: instance}, Given: release(map[string]any{"logLevel": "error"}), Writes: firstCommit,
			Then: func(t *testing.T, s *scene, o *outcome) {
				committed(instanceFile, "version: 2.8.8")(t, s, o)
				committed(operatorFile, "tag: 0.58.1", "logLevel: error")(t, s, o)
			},
		},
		"with a root that was made by hand": {
			World: pipelinetest.World{Objects: instance + ownRoot}, Writes: firstCommit, Then: committed(instanceFile, "name: fleet", "path: /spec/prune", "value: false"),
		},
		"but not with a secret among its values": {
			World: pipelinetest.World{Objects: instance}, Given: release(map[string]any{"marketplace": map[string]any{"license": "hunter2"}}),
			Refusal: []string{"license looks like a secret"}, Then: func(_ *testing.T, _ *scene, o *outcome) { o.NeverSaid("hunter2") },
		},
	}.Check(t, func(*scene) []pipeline.Step { return defining(Wanted{}) })
}

func TestGitWins(t *testing.T) {
	const byHand = "    size: small # a Pi 4\n\n    networkPolicy: true\n"
	older := func(t *testing.T, s *scene) {
		edit(t, s, instanceFile, "    size: small\n", byHand)
		edit(t, s, instanceFile, "2.9.5", "2.9.4")
		edit(t, s, operatorFile, "0.59.0", "0.58.1")
	}
	updating := func(t *testing.T, s *scene) {
		older(t, s)
		s.Update = true
	}
	checkRows(t, map[string]row{
		"options that agree": {Options{ClusterSize: "small", Version: "v2.9.4", ClusterType: "kubernetes"}, pipelinetest.Case{World: wiped, Given: older}},
		"options that disagree": {
			Options{ClusterSize: "medium", Version: "2.9.5", ComponentsExtra: []string{"source-watcher"}, OperatorVersion: "0.59.0"},
			pipelinetest.Case{World: wiped, Given: older, Refusal: []string{
				"given:  medium", "in git: small (" + instanceFile + ")", "given:  2.9.5", "in git: 2.9.4", "source-watcher", "in git: 0.58.1", "--update",
			}},
		},
		"an update changes just its field": {Options{ClusterSize: "medium"}, pipelinetest.Case{
			World: wiped, Given: updating, Writes: []string{"update File " + instanceFile, "create Commit main"},
			Says: []string{"-    size: small # a Pi 4", "+    size: medium # a Pi 4"},
			Then: func(t *testing.T, s *scene, _ *outcome) {
				before := s.Repo.Git(t, "show", "HEAD~:"+instanceFile)
				if after := s.Repo.Read(t, instanceFile); after != strings.Replace(before, "size: small", "size: medium", 1) {
					t.Errorf("more has changed:\n%s", after)
				}
			},
		}},
		"a newer Flux takes the operator along": {Options{Version: "2.9.5"}, pipelinetest.Case{
			World: wiped, Given: updating, Writes: []string{"update File " + instanceFile, "update File " + operatorFile, "create Commit main"},
		}},
		"in a Flux that runs, the operator moves first": {Options{Version: "2.9.5"}, pipelinetest.Case{
			World: up, Given: updating, Writes: []string{"update File " + operatorFile, "create Commit main", "update File " + instanceFile, "create Commit main"},
		}},
		"a downgrade of a Flux that runs": {Options{Version: "2.8.8"}, pipelinetest.Case{
			World: up, Given: func(_ *testing.T, s *scene) { s.Update = true }, Refusal: []string{"downgrade Flux from 2.9.5 to 2.8.8", "pilotlight down"},
		}},
	}, defining)
}

func TestStartOperatorAndFlux(t *testing.T) {
	const release, instance = "Release flux-system/flux-operator", "FluxInstance flux-system/flux"
	withChart := func(name, templates string) func(*testing.T, *scene) {
		return func(t *testing.T, s *scene) {
			edit(t, s, operatorFile, "charts/flux-operator", "charts/"+name)
			if templates == "" {
				return
			}
			if err := s.Registry.PushChart(name, "0.59.0", registry.Chart{"templates/all.yaml": templates}); err != nil {
				t.Fatal(err)
			}
		}
	}
	lastRevision := func(status, version string) func(*testing.T, *scene) {
		return func(_ *testing.T, s *scene) {
			s.PutRelease(pipelinetest.Release{Namespace: "flux-system", Name: flux.Operator, Chart: flux.Operator, Version: version, Status: status})
		}
	}
	// inDryRun is for a write that waits for a controller's answer.
	inDryRun := func(damage func(*testing.T, *scene)) func(*testing.T, *scene) {
		return func(t *testing.T, s *scene) {
			damage(t, s)
			s.DryRun = true
		}
	}
	stopped := up
	stopped.Objects = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: flux-operator, namespace: flux-system}, spec: {replicas: 0}}"

	pipelinetest.Cases{
		"an empty cluster":              {World: wiped, Writes: []string{"create " + release, "create " + instance}},
		"one that Flux manages":         {World: up, Says: []string{"Flux manages the Flux Operator, at 0.59.0"}},
		"an install that was cut short": {World: wiped, Given: lastRevision("pending-install", "0.59.0"), Writes: []string{"update " + release, "create " + instance}, Says: []string{"cut short"}},
		"what Flux has upgraded stays":  {World: up, Given: lastRevision("deployed", "0.60.0"), Says: []string{"at 0.60.0"}},

		"an operator that was stopped": {World: stopped, Writes: []string{"update Deployment flux-system/flux-operator"}},
		"an operator that was deleted": {
			World: up, Given: func(_ *testing.T, s *scene) { s.Cluster.Delete("Deployment", "flux-system", flux.Operator) },
			Writes: []string{"create Deployment flux-system/flux-operator"},
		},
		"a root that was deleted": {
			World: up, Given: inDryRun(func(_ *testing.T, s *scene) { s.Cluster.Delete("Kustomization", "flux-system", "flux-system") }), Writes: []string{"update " + instance},
		},
		"a pending revision of Flux's release": {World: up, Given: inDryRun(lastRevision("pending-upgrade", "0.59.0")), Writes: []string{"update HelmRelease flux-system/flux-operator"}},
		"a failed one":                         {World: up, Given: inDryRun(lastRevision("failed", "0.59.0")), Writes: []string{"update HelmRelease flux-system/flux-operator"}},

		"a downgrade of the operator": {World: wiped, Given: lastRevision("deployed", "0.60.0"), Refusal: []string{"downgrade the Flux Operator from 0.60.0 to 0.59.0"}},
		"a chart that is not there":   {World: wiped, Given: withChart("no-such-chart", ""), Refusal: []string{"no-such-chart"}},
		"a version that is not there": {World: wiped, Given: func(t *testing.T, s *scene) { edit(t, s, operatorFile, "0.59.0", "0.99.0") }, Refusal: []string{"0.99.0"}},
		"the chart of something else": {World: wiped, Given: withChart("app", pipelinetest.Controller("flux-system", "app", "1.0.0")), Refusal: []string{"does not install the Flux Operator"}},
		"a chart that needs a kind from the tree": {
			World: wiped, Given: withChart("monitored", pipelinetest.CRD(flux.OperatorAPI, flux.Instance)+"---\n{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: flux}}"),
			Refusal: []string{"ServiceMonitor", "prometheus-operator-crds"},
		},
	}.Check(t, func(*scene) []pipeline.Step { return []pipeline.Step{Wanted{}.StartOperator(), Wanted{}.StartFlux()} })
}

func TestFaultsOfTheOptionsAreReportedTogether(t *testing.T) {
	_, err := Parse(Options{Version: "latest", Registry: "https://ghcr.io", ClusterSize: "huge", Components: []string{"source-controller"}})
	if problems := report.Split(err); len(problems) != 4 || report.CodeOf(err) != report.Usage {
		t.Fatalf("got %q", problems)
	}
	pipelinetest.Contains(t, err.Error(), "--version", "--registry", "--cluster-size", "the components lack one")
}
