package tree

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// agreeInShards builds the folder app whole and in shards of one object, and reports whether it could be split.
func agreeInShards(t *testing.T, repository files, spec ...string) bool {
	t.Helper()
	repository = maps.Clone(repository)
	repository["cluster/app.yaml"] = kustomization("app", "app", spec...)
	shared := &buildContext{}
	l := newLoader(listRepository(repository.fs()).archive(gitSpec{}, nil), &vault{})
	top, f := l.generate(recipeOf(repository.render().Kustomizations[1]))
	if f != nil {
		t.Fatal(f)
	}
	l.load(top, nil)
	sharded, split := l.inShards(top, shared, shardSize{objects: 1, bytes: 1})
	if !split {
		return false
	}
	whole, err := l.kustomize(top, shared, nil)
	if err != nil {
		t.Fatalf("the shards build, and the whole fails: %v", err)
	}
	describe := func(products []product) (lines []string) {
		for _, each := range products {
			lines = append(lines, fmt.Sprintf("%s:%d %s", each.origin.file, each.origin.line, each.json))
		}
		return lines
	}
	expect(t, "products", describe(sharded), describe(whole))
	return true
}

func TestShardsGiveWhatTheWholeDoes(t *testing.T) {
	scaler := func(name, target string) string {
		return withSpec("autoscaling/v2", "HorizontalPodAutoscaler", name, "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "+target+"}")
	}
	objects := joined(scaler("early", "web"), deployment("web"), configMap("settings", "a: b"), deployment("api"), scaler("late", "in-api"),
		manifest("v1", "ServiceAccount", "flux-system", "robot"), helmRelease("chart", "valuesFrom: [{kind: ConfigMap, name: settings}]"),
		manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "binding", "subjects: [{kind: ServiceAccount, name: robot, namespace: flux-system}]"))
	for name, test := range map[string]struct {
		top   string
		whole bool
	}{
		"references":             {top: "namespace: media\nnameSuffix: -out"},
		"a generator":            {top: "configMapGenerator: [{name: settings, namespace: flux-system, behavior: merge, literals: [c=d]}, {name: more}]\nconfigurations: [names.yaml]"},
		"a patch that refers":    {top: "namePrefix: p-\npatches: [{target: {kind: HorizontalPodAutoscaler}, patch: '- {op: replace, path: /spec/scaleTargetRef/name, value: api}'}]"},
		"a patch with no target": {top: "patches: [{path: delete.yaml}]\nreplicas: [{name: api, count: 3}]"},
		"a component":            {top: "components: [../component]"},

		"a patch that renames": {whole: true, top: "patches: [{target: {name: robot}, patch: '- {op: replace, path: /metadata/name, value: x}'}]"},
		"replacements":         {whole: true, top: "replacements: [{source: {kind: ServiceAccount}, targets: [{select: {kind: ConfigMap}, fieldPaths: [data.a]}]}]"},
		"a sort order":         {whole: true, top: "sortOptions: {order: legacy}"},
		"a name twice":         {whole: true, top: "components: [../twin]"},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, "split", agreeInShards(t, files{
				"app/kustomization.yaml": "resources: [first.yaml, ../base, last.yaml]\n" + test.top,
				"app/first.yaml":         scaler("first", "api"), "app/last.yaml": deployment("last"),
				"app/delete.yaml":         manifest("apps/v1", "Deployment", "flux-system", "in-web", "$patch: delete"),
				"app/names.yaml":          "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/name}]}]",
				"base/kustomization.yaml": "namePrefix: in-\nresources: [a.yaml]\nsecretGenerator: [{name: made}]", "base/a.yaml": objects,
				"component/kustomization.yaml": "kind: Component\nnameSuffix: -c\nresources: [a.yaml]", "component/a.yaml": scaler("added", "last"),
				"twin/kustomization.yaml": "kind: Component\nresources: [a.yaml]", "twin/a.yaml": deployment("in-web"),
			}), !test.whole)
		})
	}
}

func TestShardsGiveWhatTheWholeDoesAtRandom(t *testing.T) {
	seeds, split := 12, 0
	if os.Getenv("SOAK") == "1" {
		seeds = 400
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := &randomRepository{Rand: rand.New(rand.NewPCG(2, uint64(seed))), files: files{}}
			g.folder("app", 0)
			g.files["component/kustomization.yaml"] = "kind: Component\n" + strings.Join(g.some(transformations), "\n") + "\nresources: []"
			if agreeInShards(t, g.files, g.some(specFields)...) {
				split++
			}
		})
	}
	if split < seeds/2 {
		t.Errorf("only %d of %d builds were split, so little was compared", split, seeds)
	}
}

// The build is large enough to be sharded, and its documents shelved.
func TestLargeBuildAgreesWithFlux(t *testing.T) {
	objects := []string{oddities, configMap("large", "a: "+strings.Repeat("x", maxParsedBytes))}
	for i := range 2*usualShard.objects + 1 {
		objects = append(objects, deployment(fmt.Sprint("web", i)))
	}
	for _, top := range []string{"", "namespace: media\nconfigMapGenerator: [{name: settings, namespace: flux-system}]"} {
		expect(t, "builds", agree(t, files{"app/kustomization.yaml": "resources: [a.yaml]\n" + top, "app/a.yaml": joined(objects...)}), true)
	}
}
