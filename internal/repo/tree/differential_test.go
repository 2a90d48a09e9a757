package tree

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"github.com/fluxcd/pkg/ssa/utils"
)

// fluxBuild does on disk what kustomize-controller does, with its libraries.
func fluxBuild(t *testing.T, repository files, k *Kustomization) ([]map[string]any, error) {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.CopyFS(root, repository.fs())
	}
	if err != nil {
		t.Fatal(err)
	}
	dir, definition := filepath.Join(root, k.Path), *k.Definition.Unstructured
	if _, err := fluxkustomize.NewGenerator(root, definition).WriteFile(dir); err != nil {
		return nil, err
	}
	resources, err := fluxkustomize.SecureBuild(root, dir, false)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources.Resources() {
		if k.Spec.PostBuild == nil {
			break
		}
		_, err := fluxkustomize.SubstituteVariables(t.Context(), nil, definition, resource,
			fluxkustomize.SubstituteWithDryRun(true), fluxkustomize.SubstituteWithStrict(true),
			fluxkustomize.SubstituteWithAlways(k.Spec.PostBuild.SubstituteStrategy == "Always"))
		if err == nil {
			_, err = resources.Replace(resource)
		}
		if err != nil {
			return nil, err
		}
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, err
	}
	objects, err := utils.ReadObjects(bytes.NewReader(text))
	if common := k.Spec.CommonMetadata; common != nil {
		utils.SetCommonMetadata(objects, common.Labels, common.Annotations)
	}
	var contents []map[string]any
	for _, o := range objects {
		contents = append(contents, o.Object)
	}
	return contents, err
}

// agree renders the folder app both ways, and reports whether Flux can build it.
func agree(t *testing.T, repository files, spec ...string) bool {
	t.Helper()
	repository = maps.Clone(repository)
	repository["cluster/app.yaml"] = kustomization("app", "app", spec...)
	tree := repository.render()
	k := tree.Kustomizations[1]
	want, err := fluxBuild(t, repository, k)
	if blocked := slices.ContainsFunc(k.Problems, func(p Problem) bool { return p.Kind.Blocks() }); blocked != (err != nil) {
		t.Errorf("Flux says %v, but the problems are %q", err, problems(tree))
	} else if !blocked {
		var got []map[string]any
		for _, o := range k.Objects {
			got = append(got, o.Object)
		}
		expect(t, "objects", got, want)
		expectProblems(t, tree)
	}
	t.Logf("Flux says: %v", err)
	return err == nil
}

func deployment(name string) string {
	return withSpec("apps/v1", "Deployment", name, "replicas: 1", "template:", "  spec:", "    containers:",
		"    - {name: main, image: 'web:1', envFrom: [{configMapRef: {name: settings}}], env: [{name: A, value: '${A:=none}'}]}",
		"    - {name: side, image: 'side@sha256:abc'}")
}

func mergePatch(name, container string) string {
	return withSpec("apps/v1", "Deployment", name, "template: {spec: {containers: ["+container+"]}}")
}

// oddities is YAML that parsers disagree about.
var oddities = joined(
	"\uFEFF# title\n",
	strings.ReplaceAll(configMap("crlf", "a: |", "  x", "  y"), "\n", "\r\n"),
	withSpec("example.com/v1", "Thing", "scalars", "a: [yes, on, 'no', 0755, 0x1F, 1e3, 1.0, 1_000, 2020-01-01, ~, '', 12:30, 9007199254740993]",
		"folded: >", "  one", "    indented", "  two", "", "  three", "base: &base {x: 1}", "merged: {<<: *base, y: 2}"),
	manifest("v1", "ConfigMap", "", "annotated", "  annotations: {a: true, b: 1, config.kubernetes.io/index: '3', config.kubernetes.io/origin: 'path: x'}"),
	manifest("v1", "ConfigMap", "", "unannotated", "  annotations: {}", "  labels:"),
	manifest("v1", "ConfigMap", "", "local", "  annotations: {config.kubernetes.io/local-config: 'true'}"),
	"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: item}}\n",
	manifest("kustomize.config.k8s.io/v1beta1", "Kustomization", "", "skipped"),
	"{\"apiVersion\": \"v1\", \"kind\": \"Namespace\", \"metadata\": {\"name\": \"json\"}}\n", "[]\n",
)

func TestAgreesWithFlux(t *testing.T) {
	tests := map[string]struct {
		files files
		spec  []string
		fails bool
	}{
		"odd YAML, listed":      {files: files{"app/odd.yaml": oddities}},
		"odd YAML, transformed": {files: files{"app/odd.yaml": oddities}, spec: []string{"targetNamespace: media"}},
		"variables": {
			files: files{"app/a.yaml": joined(
				configMap("${NAME}", "a: ${NUMBER}", "b: '${NUMBER}'", "c: $${KEPT} $NAME ${NAME^^} ${NAME/a/b} ${#NAME}", "d: ${GONE:-${NAME}} ${LINES}"),
				manifest("v1", "ConfigMap", "", "off", "  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}", "data: {a: '${GONE}'}"),
			)},
			spec: []string{`postBuild: {substitute: {NAME: name, NUMBER: "7", LINES: "a\nb"}}`},
		},
		"no variables, no substitution": {files: files{"app/a.yaml": configMap("a", "a: ${GONE} $${X} ${")}, spec: []string{"postBuild: {}"}},
		"deprecated fields keep their order": {files: files{
			"app/kustomization.yaml": "bases: [../base]\nnamePrefix: p-\nunknown: passes\ncommonLabels: {a: b}\nimageTags: [{name: new, newTag: 2}]\n" +
				"patchesStrategicMerge: [merge.yaml]\npatches: [{path: later.yaml}]\n" +
				"patchesJson6902: [{target: {kind: Deployment, name: web}, path: ops.yaml}]",
			"app/merge.yaml":          joined(mergePatch("web", "{name: main, image: first}"), manifest("apps/v1", "Deployment", "flux-system", "gone", "$patch: delete")),
			"app/later.yaml":          mergePatch("web", "{name: main, image: second}"),
			"app/ops.yaml":            "# ops\n[{op: test, path: /spec/template/spec/containers/0/image, value: second}, {op: remove, path: /metadata/labels/a}, {op: replace, path: /spec/template/spec/containers/0/image, value: new}]",
			"base/kustomization.yaml": "resources: [web.yaml]", "base/web.yaml": joined(deployment("web"), deployment("gone")),
		}},
		"plugins, replacements and a sort order": {files: files{
			"app/kustomization.yaml": "resources: [a.yaml]\ngenerators: [generator.yaml]\ntransformers: [../plugins]\nsortOptions: {order: legacy}\n" +
				"replacements: [{source: {kind: Deployment}, targets: [{select: {name: a}, fieldPaths: [data.a]}]}]",
			"app/a.yaml": joined(deployment("web"), configMap("a", "a: b")), "app/x.env": "A=b",
			"app/generator.yaml":         manifest("builtin", "ConfigMapGenerator", "flux-system", "settings", "envs: [x.env]"),
			"plugins/kustomization.yaml": "resources: [suffix.yaml]",
			"plugins/suffix.yaml":        manifest("builtin", "SuffixTransformer", "", "s", "suffix: -s", "fieldSpecs: [{path: metadata/name}]"),
		}},
		"a custom schema": {files: files{
			"app/kustomization.yaml": "resources: [a.yaml]\nopenapi: {path: schema.json}\npatches: [{path: patch.yaml}]",
			"app/a.yaml":             withSpec("example.com/v1", "Thing", "a", "list: [{name: a}]"),
			"app/patch.yaml":         withSpec("example.com/v1", "Thing", "a", "list: [{name: b}]"),
			"app/schema.json": `{"definitions": {"Thing": {"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Thing"}],
				"properties": {"spec": {"properties": {"list": {"type": "array", "items": {}, "x-kubernetes-patch-merge-key": "name", "x-kubernetes-patch-strategy": "merge"}}}}}}}`,
		}},
		"components over nothing": {
			files: files{"app/README.md": "", "c/kustomization.yaml": "kind: Component\nresources: [a.yaml]", "c/a.yaml": configMap("a")},
			spec:  []string{"components: [../c, ../gone]", "ignoreMissingComponents: true"},
		},
		"a kustomization.yaml without resources": {files: files{"app/kustomization.yaml": "configMapGenerator: [{name: a, literals: [a=b]}]"}},

		"a key twice":                                {fails: true, files: files{"app/a.yaml": configMap("a", "a: b", "a: c")}},
		"YAML that is no manifest":                   {fails: true, files: files{"app/values.yaml": "a: b"}},
		"an unknown field in a base":                 {fails: true, files: files{"app/a/kustomization.yaml": "resources: []\nunknown: 1"}},
		"an empty base":                              {fails: true, files: files{"app/a/kustomization.yaml": "kind: Kustomization"}},
		"two kustomization files":                    {fails: true, files: files{"app/kustomization.yaml": "resources: []", "app/Kustomization": "resources: []"}},
		"a component as a resource":                  {fails: true, files: files{"app/a/kustomization.yaml": "kind: Component\nresources: []"}},
		"a Flux Kustomization in kustomization.yaml": {fails: true, files: files{"app/kustomization.yaml": kustomization("x", "x")}},
		"a cluster's object twice":                   {fails: true, files: files{"app/a.yaml": joined(manifest("v1", "Namespace", "a", "x"), manifest("v1", "Namespace", "b", "x"))}},
		"a name that is no variable":                 {fails: true, files: files{"app/a.yaml": configMap("a")}, spec: []string{"postBuild: {substitute: {a.b: c}}"}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { expect(t, "builds", agree(t, test.files, test.spec...), !test.fails) })
	}
}

func TestAgreesWithFluxAtRandom(t *testing.T) {
	seeds := 12
	if os.Getenv("SOAK") == "1" {
		seeds = 400
	}
	built := 0
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := &randomRepository{Rand: rand.New(rand.NewPCG(1, uint64(seed))), files: files{}}
			g.folder("app", 0)
			g.files["component/kustomization.yaml"] = "kind: Component\n" + strings.Join(g.some(transformations), "\n") + "\nresources: []"
			if agree(t, g.files, g.some(specFields)...) {
				built++
			}
		})
	}
	if built < seeds/2 {
		t.Errorf("only %d of %d repositories build, so little was compared", built, seeds)
	}
}

var (
	specFields = []string{
		"targetNamespace: target", "namePrefix: pre-", "nameSuffix: -post", "components: [../component]",
		"images: [{name: web, newName: mirror/web}, {name: side, newTag: '2'}]", "commonMetadata: {labels: {a: b}, annotations: {c: d}}",
		"postBuild: {substituteStrategy: Always, substitute: {B: b}}", "buildMetadata: [originAnnotations]",
		"patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /metadata/annotations/a, value: b}'}]",
	}
	transformations = []string{
		"namespace: own", "namePrefix: a-", "commonAnnotations: {x: 'y'}", "labels: [{pairs: {l: v}, includeSelectors: true}]",
		"images: [{name: web, digest: 'sha256:def'}]",
		"patches:\n- target: {kind: Deployment}\n  patch: |\n  " + indented([]string{indented([]string{mergePatch("any", "{name: side, $patch: delete}")})})[2:],
	}
)

type randomRepository struct {
	*rand.Rand
	files files
	names int
}

func (g *randomRepository) some(choices []string) []string {
	return slices.DeleteFunc(slices.Clone(choices), func(string) bool { return g.IntN(4) > 0 })
}

func (g *randomRepository) object() string {
	// Now and then a name repeats.
	g.names += min(g.IntN(12), 1)
	name := fmt.Sprint("o", g.names)
	return []string{
		deployment(name), configMap(name, "a: ${B}"), manifest("v1", "Namespace", "", name), helmRelease(name, "values: {image: web}"),
		manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", name, "subjects: [{kind: ServiceAccount, name: default}]"),
	}[g.IntN(5)]
}

// folder fills a folder, and reports whether it has a kustomization.yaml.
func (g *randomRepository) folder(dir string, depth int) bool {
	var entries []string
	for i := range 1 + g.IntN(3) {
		name := fmt.Sprintf("e%d%d", g.IntN(9), i)
		if depth < 2 && g.IntN(3) == 0 {
			if g.folder(dir+"/"+name, depth+1) {
				entries = append(entries, name)
			}
			continue
		}
		name += []string{".yaml", ".yml", ".json"}[g.IntN(3)]
		g.files[dir+"/"+name] = joined(g.object(), g.object())
		entries = append(entries, name)
	}
	if g.IntN(3) == 0 {
		return false
	}
	generator := []string{"configMapGenerator: [{name: settings, namespace: flux-system, literals: [a=b]}]"}
	lines := append(g.some(transformations), g.some(generator)...)
	g.files[dir+"/kustomization.yaml"] = strings.Join(append(lines, "resources: ["+strings.Join(entries, ", ")+"]"), "\n")
	return true
}

func TestDeprecatedFieldsPrintNothing(t *testing.T) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	original := os.Stderr
	os.Stderr = stderr
	log.SetOutput(stderr)
	tree := files{
		"cluster/kustomization.yaml": "bases: [a.yaml]\ncommonLabels: {a: b}\nimageTags: [{name: a}]\nvars: []\nsortOptions: {order: fifo}\n" +
			"patchesStrategicMerge: [a.yaml]\npatchesJson6902: [{target: {name: a}, patch: '- {op: remove, path: /data}'}]",
		"cluster/a.yaml": configMap("a", "a: b"),
	}.render()
	os.Stderr = original
	log.SetOutput(original)

	printed, err := os.ReadFile(stderr.Name())
	if err := errors.Join(err, stderr.Close()); err != nil {
		t.Fatal(err)
	}
	expectProblems(t, tree)
	expect(t, "standard error", string(printed), "")
}
