package tree

import (
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		text += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return configMap("bomb", text)
}

func TestRender(t *testing.T) {
	const (
		one = "app: ConfigMap flux-system/one"
		two = "app: ConfigMap flux-system/two"
	)
	// Unless a case says otherwise, the Kustomization app applies app/one.yaml.
	tests := map[string]struct {
		files    files
		applied  []string
		problems []string
	}{
		"the scan descends until a kustomization.yaml": {
			files: files{
				"app/a/b/two.yml": configMap("two"), "app/README.md": "text", "app/empty.yaml": "# nothing\n",
				"app/z/kustomization.yaml": "resources: []", "app/z/unlisted.yaml": configMap("unlisted"),
			},
			applied: []string{two, one},
		},
		"the scan fails on YAML that is no manifest": {
			files:    files{"app/values.yaml": "# title\nreplicas: 2\n"},
			applied:  []string{one},
			problems: []string{"build-failed app/values.yaml:2 not a Kubernetes object: it is missing Resource metadata; Flux reads every YAML file below app"},
		},
		"a path in the wrong case": {
			files:    files{"cluster/app.yaml": kustomization("app", "./App")},
			problems: []string{"missing-path cluster/app.yaml:7 App does not exist, but app does"},
		},
		"a path that is a file": {
			files:    files{"cluster/app.yaml": kustomization("app", "app/one.yaml")},
			problems: []string{"build-failed cluster/app.yaml:7 the path app/one.yaml is a file"},
		},
		"a path cannot leave the source": {
			files:   files{"cluster/app.yaml": kustomization("app", "../../app")},
			applied: []string{one},
		},
		"entries that are missing or outside": {
			files:   files{"app/kustomization.yaml": "resources:\n- one.yaml\n- gone.yaml\n- ../../x.yaml\n- /etc/hostname\n"},
			applied: []string{one},
			problems: []string{
				"missing-path app/kustomization.yaml:3 app/gone.yaml does not exist",
				"build-failed app/kustomization.yaml:4 ../../x.yaml lies outside",
				"build-failed app/kustomization.yaml:5 /etc/hostname lies outside",
			},
		},
		"a missing component": {
			files:    files{"cluster/app.yaml": kustomization("app", "app", "components: [../gone]")},
			applied:  []string{one},
			problems: []string{"missing-path cluster/app.yaml:9 gone does not exist"},
		},
		"default exclusions": {
			files:   files{"app/.sops.yaml": "creation_rules: []", "app/.github/ci.yaml": "on: push"},
			applied: []string{one},
		},
		"any ignore rule turns off the default exclusions": {
			files:    files{".sourceignore": "docs/", "app/.sops.yaml": "creation_rules: []"},
			applied:  []string{one},
			problems: []string{"build-failed app/.sops.yaml:1"},
		},
		"a deeper ignore file wins": {
			files:   files{".sourceignore": "/app/*.yaml\r\n", "app/.sourceignore": "!two.yaml", "app/two.yaml": configMap("two")},
			applied: []string{two},
		},
		"spec.ignore of the root's source": {
			files: files{"cluster/flux-system/gotk-sync.yaml": joined(
				gitRepository("flux-system", "ignore: /app/"), kustomization("flux-system", "./cluster"))},
			problems: []string{"missing-path cluster/app.yaml:7 app is left out of the source by its ignore rules"},
		},
		"an included repository": {
			files: files{
				"cluster/flux.yaml":      joined(gitRepository("flux-system", "include: [{repository: {name: shared}}]")),
				"app/kustomization.yaml": "resources: [one.yaml, ../shared/base]",
			},
			applied:  []string{one},
			problems: []string{"not-rendered app/kustomization.yaml:1 shared/base does not come from this repository"},
		},
		"a submodule": {
			files: files{
				"cluster/flux.yaml": gitRepository("flux-system", "recurseSubmodules: true"),
				".gitmodules":       "[submodule \"x\"]\n\tpath = app/x\n",
			},
			applied:  []string{one},
			problems: []string{"not-rendered cluster/app.yaml:7 app/x does not come"},
		},
		"a parent patches its child": {
			files: files{
				"cluster/app.yaml": kustomization("parent", "parent", "patches:",
					"- target: {kind: Kustomization}", "  patch: '- {op: add, path: /spec/targetNamespace, value: media}'"),
				"parent/app.yaml": kustomization("app", "app"),
			},
			applied: []string{"parent: Kustomization flux-system/app", "app: ConfigMap media/one"},
		},
		"Kustomizations that include themselves and each other": {
			files:   files{"app/loop.yaml": joined(kustomization("app", "app"), kustomization("back", "cluster"))},
			applied: []string{"app: Kustomization flux-system/app", "app: Kustomization flux-system/back", one, "back: Kustomization flux-system/app"},
		},
		"folders that include each other": {
			files:    files{"app/kustomization.yaml": "resources: [one.yaml, ../b]", "b/kustomization.yaml": "resources: [../app]"},
			applied:  []string{one},
			problems: []string{"build-failed b/kustomization.yaml:1 app is included from within itself"},
		},
		"an object twice": {
			files:    files{"app/same.yaml": "\n" + configMap("one")},
			applied:  []string{one},
			problems: []string{"duplicate-object app/same.yaml:2 ConfigMap flux-system/one is defined twice in one build, also at app/one.yaml:1"},
		},
		"an object twice, by its target namespace": {
			files: files{
				"cluster/app.yaml": kustomization("app", "app", "targetNamespace: media"),
				"app/same.yaml":    manifest("v1", "ConfigMap", "other", "one"),
			},
			problems: []string{"duplicate-object app/same.yaml:1 ConfigMap other/one is defined twice"},
		},
		"a patch without a target, in a base": {
			files: files{
				"app/kustomization.yaml":  "resources: [../base]",
				"base/kustomization.yaml": "patches: [{path: patch.yaml}]", "base/patch.yaml": configMap("gone"),
			},
			problems: []string{"build-failed base/kustomization.yaml:1 kustomize cannot build base: no resource matches strategic merge patch ConfigMap.v1.[noGrp]/gone.flux-system"},
		},
		"a patch of the spec that fails": {
			files: files{"cluster/app.yaml": kustomization("app", "app", "patches:",
				"- target: {kind: ConfigMap}", "  patch: '- {op: add, path: /a/b, value: c}'")},
			problems: []string{"build-failed cluster/app.yaml:9 kustomize cannot build app: add operation does not apply: doc is missing path: /a/b"},
		},
		"a patch on a remote base is no failure": {
			files: files{
				"app/kustomization.yaml": "resources:\n- one.yaml\n- https://token@git.example.com/a/b?ref=v1\npatches: [{path: patch.yaml}]",
				"app/patch.yaml":         configMap("remote"),
			},
			applied:  []string{one},
			problems: []string{"remote-base app/kustomization.yaml:3 https://git.example.com/a/b is fetched", "not-rendered app/kustomization.yaml:1"},
		},
		"Helm inflation": {
			files:    files{"app/kustomization.yaml": "helmCharts: [{name: chart}]"},
			problems: []string{"build-failed app/kustomization.yaml:1 kustomize cannot build app: must specify --enable-helm"},
		},
		"an external plugin": {
			files:    files{"app/kustomization.yaml": "generators: [plugin.yaml]", "app/plugin.yaml": manifest("example.com/v1", "Plugin", "", "x")},
			problems: []string{"build-failed app/kustomization.yaml:1 kustomize cannot build app: external plugins disabled"},
		},
		"vars": {
			files:    files{"app/kustomization.yaml": "resources: [one.yaml]\nvars: [{name: X, objref: {kind: ConfigMap, name: one}}]"},
			applied:  []string{one},
			problems: []string{"not-rendered app/kustomization.yaml:2"},
		},
		"broken YAML, binary files and bombs hide nothing else": {
			files: files{
				"app/a.yaml": configMap("a") + "---\nkind: x\n\tbad: 1\n", "app/b.yaml": "\x00\x01\xff", "app/c.yaml": aliasBomb(),
				"app/d.yaml": "a: &a [*a]", "app/e.yaml": strings.Repeat("[", 300) + strings.Repeat("]", 300),
				"app/f.yaml": strings.Repeat("#", maxFileSize+1), "app/g.yaml": configMap("g", "80: http"),
				"app/h.yaml": configMap("h", "a: b", "a: c"), "app/i.yaml": "a: b\n--- text\n",
			},
			applied: []string{one},
			problems: []string{
				"build-failed app/a.yaml:10 not valid YAML: found a tab character", "build-failed app/b.yaml:1 not valid YAML",
				"too-large app/c.yaml:1 the YAML's aliases", "too-large app/d.yaml:1", "too-large app/e.yaml:1 the YAML is nested",
				"too-large app/f.yaml:0", "build-failed app/i.yaml:2 only a comment",
				"build-failed app/g.yaml:1 the object has a key that is not text", "build-failed app/h.yaml:1 not valid YAML: mapping key a already defined",
			},
		},
		"bombs in patches": {
			files: files{
				"app/kustomization.yaml": "resources: [one.yaml]\npatches: [{path: bomb.yaml}, {patch: 'a: &a [*a]'}]",
				"app/bomb.yaml":          aliasBomb(),
			},
			applied:  []string{one},
			problems: []string{"too-large app/bomb.yaml:1", "too-large app/kustomization.yaml:1"},
		},
		"a second GitRepository for this repository and branch": {
			files: files{"cluster/app.yaml": joined(
				fluxInstance(homeSync),
				gitRepository("ssh", "url: ssh://git@git.example.com/home/fleet", "ref: {branch: main}"),
				gitRepository("branch", "url: "+homeURL, "ref: {branch: next}"),
				gitRepository("other", "url: https://git.example.com/home/other", "ref: {branch: main}"),
				kustomizationFrom("GitRepository", "ssh", "app", "app"),
				kustomizationFrom("GitRepository", "branch", "branch", "app"),
				kustomizationFrom("GitRepository", "other", "other", "gone"),
				kustomizationFrom("GitRepository", "missing", "missing", "gone"),
			)},
			applied: []string{one},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			repository := files{"cluster/app.yaml": kustomization("app", "./app"), "app/one.yaml": configMap("one")}
			maps.Copy(repository, test.files)
			tree := repository.render()
			expect(t, "objects", applied(tree), test.applied)
			expectProblems(t, tree, test.problems...)
		})
	}
}

func TestMissingClusterPath(t *testing.T) {
	tree := files{"Cluster/one.yaml": configMap("one")}.render()
	expect(t, "problems", tree.Root.Problems, []Problem{{
		Kind: MissingPath, Near: "Cluster", Message: "cluster does not exist, but Cluster does, and case counts",
	}})
	expect(t, "keys", tree.KeySecrets(), []Ref{{Kind: "Secret", Namespace: "flux-system", Name: "sops-age"}})
	expectProblems(t, files{}.render(), "missing-path :0 cluster does not exist")
}

func TestSymbolicLinksAreLeftOut(t *testing.T) {
	fsys := files{"cluster/app.yaml": kustomization("app", "link/app"), "real/app/one.yaml": configMap("one")}.fs()
	for name, target := range map[string]string{"link": "real", "cluster/loop": ".", "cluster/out.yaml": "../../out.yaml"} {
		fsys[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	expectProblems(t, Render(fsys, Options{Path: "cluster"}), "missing-path cluster/app.yaml:7 link/app is reached through a symbolic link")
}

func TestNothingIsFetched(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	plugin := func(kind, field string) string {
		return "transformers:\n- |\n" + indented([]string{manifest("builtin", kind, "", "x", field)})
	}
	for _, config := range []string{
		"resources: [URL]", "bases: [URL]", "components: [URL]", "crds: [URL]", "configurations: [URL]",
		"generators: [URL]", "transformers: [URL]", "validators: [URL]", "openapi: {path: URL}",
		"patches: [{path: URL}]", "patchesJson6902: [{path: URL}]", "patchesStrategicMerge: [URL]", "replacements: [{path: URL}]",
		"configMapGenerator: [{name: x, files: [key=URL]}]", "secretGenerator: [{name: x, env: URL}]",
		plugin("PatchTransformer", "path: URL"), plugin("PatchStrategicMergeTransformer", "paths: [URL]"),
		plugin("ReplacementTransformer", "replacements: [{path: URL}]"), plugin("ValueAddTransformer", "targetFilePath: URL"),
		strings.Replace(plugin("ConfigMapGenerator", "files: [URL]"), "transformers", "generators", 1),
	} {
		tree := files{"cluster/kustomization.yaml": strings.ReplaceAll(config, "URL", server.URL+"/a/b.yaml")}.render()
		if got := tree.Root.Problems; len(got) != 1 || got[0].Kind != RemoteBase || requests.Load() > 0 {
			t.Errorf("%s: %d requests, and problems %q", config, requests.Swap(0), problems(tree))
		}
	}
}

func TestGrowthEndsAtALimit(t *testing.T) {
	diamonds := files{"cluster/kustomization.yaml": "resources: [../0]", "40/kustomization.yaml": "resources: []"}
	for i := range 40 {
		diamonds[fmt.Sprintf("%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../%d, ../%[1]d]", i+1)
	}
	copies := ""
	for i := range 40 {
		copies += fmt.Sprintf("- {op: copy, from: /data, path: /data/k%d}\n", i)
	}
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"folders": {diamonds, "too-large"},
		"Kustomizations": {files{
			"cluster/app.yaml": kustomization("app", "app", "postBuild: {substitute: {NAME: a}}"),
			"app/next.yaml":    kustomization("${NAME}", "app", "postBuild: {substitute: {NAME: '${NAME}a'}}"),
		}, "too-large app/next.yaml:1 the tree has more than"},
		"variables": {files{
			"cluster/app.yaml": kustomization("app", "app", "postBuild: {substituteFrom: [{kind: ConfigMap, name: own}]}"),
			"app/own.yaml":     configMap("own", "A: x${A}"),
		}, "not-rendered :0 the tree still changes"},
		"values": {files{
			"cluster/app.yaml": kustomization("app", "app", "postBuild: {substitute: {A: "+strings.Repeat("a", 1<<17)+"}}"),
			"app/one.yaml":     configMap("one", "a: ${A//a/${A}}"),
		}, "too-large app/one.yaml:1"},
		"keys": {files{"cluster/one.yaml": strings.Repeat("a: b\n", maxKeys+1)}, "too-large cluster/one.yaml:1"},
		"copies in a JSON patch": {files{
			"cluster/one.yaml":           configMap("one", "a: "+strings.Repeat("b", 1<<16)),
			"cluster/kustomization.yaml": "resources: [one.yaml]\npatches: [{target: {name: one}, path: copies.yaml}]",
			"cluster/copies.yaml":        copies,
		}, "build-failed cluster/kustomization.yaml:1 kustomize cannot build cluster: Unable to complete the copy"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := problems(test.files.render()); len(got) == 0 || !strings.HasPrefix(got[0], test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestProblemsQuoteNoSecret(t *testing.T) {
	const password = "hunter2"
	generator := "secretGenerator: [{name: x, envs: [x.env]}]"
	for name, repository := range map[string]files{
		"an alias":            {"cluster/a.yaml": secret("x", "a: *hunter2")},
		"a tag":               {"cluster/a.yaml": secret("x", "a: !!int hunter2")},
		"a separator":         {"cluster/a.yaml": "a: b\n--- hunter2\n"},
		"braces":              {"cluster/a.yaml": secret("x", "a: {{hunter2}}")},
		"a bare text":         {"cluster/a.yaml": password},
		"no name":             {"cluster/a.yaml": "kind: Secret\nmetadata: {annotations: {a: hunter2}}"},
		"a literal":           {"cluster/kustomization.yaml": "secretGenerator: [{name: x, literals: [hunter2]}]"},
		"an env file":         {"cluster/kustomization.yaml": generator, "cluster/x.env": "a=\xffhunter2"},
		"a repeated key":      {"cluster/kustomization.yaml": generator, "cluster/x.env": "hunter2\nhunter2"},
		"a patch":             {"cluster/kustomization.yaml": "patches: [{patch: 'a: hunter2'}]"},
		"a conflict":          {"cluster/kustomization.yaml": "namespace: a\nresources: [a.yaml]", "cluster/a.yaml": joined(secret("x", "a: hunter2"), manifest("v1", "Secret", "b", "x"))},
		"a substituted value": {"cluster/a.yaml": kustomization("a", "a", "postBuild: {substitute: {A: '*hunter2'}}"), "a/a.yaml": configMap("x", "a: ${A}")},
		"a template":          {"cluster/a.yaml": resourceSet("inputs: [{a: hunter2}]", "resourcesTemplate: << fail inputs.a >>")},
	} {
		if got := strings.Join(problems(repository.render()), "\n"); got == "" || strings.Contains(got, password) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOtherClustersAndSources(t *testing.T) {
	tree := files{
		"cluster/app.yaml": joined(
			kustomization("remote", "app", "kubeConfig: {secretRef: {name: other}}", sops, "interval: ${UNKNOWN}", "wait: true"),
			withSpec(flux.SourceGroup+"/v1", "OCIRepository", "images"), kustomizationFrom("OCIRepository", "images", "external", "."),
		),
		"app/child.yaml": kustomization("child", "gone"),
	}.render()
	expectProblems(t, tree)
	expect(t, "Kustomizations", len(tree.Kustomizations), 3)
	remote, external := tree.Kustomizations[1], tree.Kustomizations[2]
	if !remote.Remote || !remote.Spec.Wait || len(remote.Objects) != 1 || len(tree.Objects()) != 3 {
		t.Errorf("the remote Kustomization is %+v, in a tree of %d objects", remote, len(tree.Objects()))
	}
	if !external.External || !external.Incomplete || external.Source != tree.Find(flux.SourceGroup, "OCIRepository", "flux-system", "images") {
		t.Errorf("the external Kustomization is %+v", external)
	}
}

func TestPositions(t *testing.T) {
	text := strings.Join([]string{
		"\uFEFF# title", "---", configMap("first", "a: b") + "--- # second", "# above",
		withSpec("example.com/v1", "Thing", "second", "url: 'a # b' # beside", "list:", "- x", "- name: y") + "---",
		"kind: List", "items:", "- apiVersion: v1", "  kind: ConfigMap", "  metadata:", "    name: item", "    namespace: flux-system",
	}, "\n")
	for _, config := range []string{"", "patches: [{target: {kind: Thing}, patch: '- {op: add, path: /spec/added, value: 1}'}]\n" +
		"generatorOptions: {disableNameSuffixHash: true}\nconfigMapGenerator:\n- name: generated\n  namespace: flux-system\n"} {
		tree := files{
			"cluster/kustomization.yaml": "resources: [../base/all.yaml]\n" + config,
			"base/all.yaml":              strings.ReplaceAll(text, "\n", "\r\n"),
		}.render()
		thing, item := mustFind(t, tree, "example.com", "Thing", "second"), mustFind(t, tree, "", "ConfigMap", "item")
		expect(t, "file", thing.File, "base/all.yaml")
		expect(t, "annotations", thing.GetAnnotations(), nil)
		expect(t, "lines", []int{
			mustFind(t, tree, "", "ConfigMap", "first").Line, thing.Line, thing.LineOf("spec", "list", "1", "name"),
			thing.LineOf("spec", "added"), item.Line, item.LineOf("metadata", "name"),
		}, []int{3, 12, 21, 17, 25, 28})
		expect(t, "comments", thing.Comments(), []Comment{{11, "above"}, {18, "beside"}})
		expect(t, "the file's comments", tree.Comments(thing.File), []Comment{{1, "title"}, {10, "second"}, {11, "above"}, {18, "beside"}})
		if config != "" {
			generated := mustFind(t, tree, "", "ConfigMap", "generated")
			expect(t, "generator", fmt.Sprint(generated.File, ":", generated.LineOf("data")), "cluster/kustomization.yaml:5")
		}
	}
}

func FuzzRender(f *testing.F) {
	f.Add("resources: [a.yaml]\nnamespace: x", configMap("one", "a: ${A:=b}"), "postBuild: {substitute: {B: c}}")
	f.Add("resources: [a.yaml]\npatches: [{path: a.yaml}]", secret("one", "a: &a b", "c: *a"), sops)
	f.Add("secretGenerator: [{name: x, envs: [a.yaml]}]", "a=b", "namePrefix: x")
	f.Add("resources: [a.yaml]", resourceSet("inputs: [{a: b}]", "resources: [{apiVersion: v1, kind: X, metadata: {name: << inputs.a >>}}]"), "")
	f.Add("resources: [a.yaml]", fluxInstance(homeSync, "kustomize: {patches: [{target: {}, patch: '[]'}]}"), "")
	f.Add("resources: [a.yaml]", helmRelease("x", "chart: {spec: {chart: flux-instance}}", "values: {instance: {sync: {url: x}}}"), "")
	f.Add("transformers: [a.yaml]", "kind: List\nitems: [{kind: PatchTransformer, apiVersion: builtin, metadata: {name: x}}]", "components: [..]")
	f.Fuzz(func(t *testing.T, config, text, spec string) {
		repository := files{"cluster/app.yaml": kustomization("app", "app", spec), "app/kustomization.yaml": config, "app/a.yaml": text}
		Clusters(repository.fs())
		tree := repository.render()
		for _, o := range tree.Objects() {
			if _, found := repository[o.File]; !found || o.Owner == nil || o.LineOf("metadata", "name") < 1 {
				t.Errorf("%s is at %s:%d", o.Ref(), o.File, o.Line)
			}
		}
		expect(t, "a second rendering", problems(repository.render()), problems(tree))
	})
}
