package tree

import (
	"maps"
	"testing"
)

func TestSubstitution(t *testing.T) {
	const (
		inline = "postBuild: {substitute: {OTHER: x}}"
		from   = "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"
	)
	gate := func(value string) string {
		return "kustomize: {patches: [{target: {name: '.*-controller'}, patch: '- {op: add, path: /args/-, value: --feature-gates=StrictPostBuildSubstitutions=" + value + "}'}]}"
	}
	tests := map[string]struct {
		postBuild string
		files     files
		lookup    map[string]string
		want      string
		problems  []string
	}{
		"later sources win, and inline values over all": {
			postBuild: "postBuild: {substitute: {B: inline}, substituteFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: settings}]}",
			files: files{
				"cluster/settings.yaml": joined(configMap("settings", "A: first"), manifest("v1", "Secret", "flux-system", "settings", "data: {A: c2Vjb25kCg==, B: eA==}")),
				"app/one.yaml":          configMap("one", "a: ${A} ${B}"),
			},
			want: "second inline",
		},
		"from deeper in the tree, through another substitution": {
			postBuild: from,
			files: files{
				"cluster/z.yaml": kustomization("z", "z"), "z/deep.yaml": kustomization("deep", "deep", "postBuild: {substituteFrom: [{kind: ConfigMap, name: base}]}"),
				"cluster/y.yaml": kustomization("y", "y"), "y/base.yaml": configMap("base", "B: found"),
				"deep/settings.yaml": configMap("settings", "A: ${B}"),
			},
			want: "found",
		},
		"from outside git": {postBuild: from, lookup: map[string]string{"A": "live"}, want: "live"},
		"git wins over the cluster": {
			postBuild: from, lookup: map[string]string{"A": "live"}, files: files{"cluster/settings.yaml": configMap("settings", "A: git")}, want: "git",
		},
		"from a ResourceSet's copy": {
			postBuild: from,
			files: files{"cluster/set.yaml": joined(configMap("original", "A: copied"), resourceSet("resources:",
				"- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: flux-system, annotations: {fluxcd.controlplane.io/copyFrom: flux-system/original}}}"))},
			want: "copied",
		},
		"a missing source": {
			postBuild: from, want: "${A}",
			problems: []string{"missing-substitution cluster/app.yaml:9 substituteFrom names ConfigMap flux-system/settings", "unknown-variable app/one.yaml:7"},
		},
		"a missing optional source": {
			postBuild: "postBuild: {substituteFrom: [{kind: Secret, name: settings, optional: true}]}", want: "${A}",
			problems: []string{"unknown-variable app/one.yaml:7 the variable A may be set by Secret flux-system/settings"},
		},
		"unset, reported once": {
			postBuild: inline, files: files{"app/two.yaml": configMap("two", "a: ${A} ${B:=default}")}, want: "${A}",
			problems: []string{"unset-variable app/one.yaml:7 the variable A is not set"},
		},
		"before Flux 2.9": {
			postBuild: inline, files: files{"cluster/flux.yaml": fluxInstance("distribution: {version: 2.8.x}")}, problems: []string{"empty-variable"},
		},
		"the gate off": {postBuild: inline, files: files{"cluster/flux.yaml": fluxInstance(gate("false"))}, problems: []string{"empty-variable"}},
		"the gate on": {
			postBuild: inline, files: files{"cluster/flux.yaml": fluxInstance("distribution: {version: 2.8.x}", gate("true"))},
			want: "${A}", problems: []string{"unset-variable"},
		},
		"a broken expression": {
			postBuild: inline, files: files{"app/one.yaml": configMap("one", "a: ${A")}, want: "${A",
			problems: []string{"build-failed app/one.yaml:1 cannot substitute variables in ConfigMap flux-system/one"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			repository := files{"cluster/app.yaml": kustomization("app", "app", test.postBuild), "app/one.yaml": configMap("one", "a: ${A}")}
			maps.Copy(repository, test.files)
			lookup := func(Ref) (map[string]string, bool) { return test.lookup, test.lookup != nil }
			tree := Render(repository.fs(), Options{Path: "cluster", Lookup: lookup})
			expect(t, "value", mustFind(t, tree, "", "ConfigMap", "one").text("data", "a"), test.want)
			expectProblems(t, tree, test.problems...)
		})
	}
}

func TestStrictByDefault(t *testing.T) {
	for version, want := range map[string]bool{
		"": true, "2.x": true, "2.9.x": true, "v2.9.5": true, "v2.10.0": true, "^2.8": true, "v2.9.0-rc.1": true,
		"2.8.x": false, "v2.8.8": false, "~2.7": false, ">=2.7.0 <2.9.0": false, "v0.41.2": false,
	} {
		expect(t, version, strictByDefault(version), want)
	}
}
