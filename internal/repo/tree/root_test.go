package tree

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func parsed(t *testing.T, text string) map[string]any {
	t.Helper()
	var value map[string]any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestInstancePatchesTheRoot(t *testing.T) {
	tree := files{
		"cluster/flux.yaml": fluxInstance(homeSync, "kustomize:", "  patches:",
			"  - patch: |", indented([]string{indented([]string{indented([]string{mergePatch("source-controller", "{name: manager}")})})}),
			"  - target: {kind: Kustomization}", "    patch: '- {op: add, path: /spec/postBuild, value: {substitute: {A: root}}}'",
			"  - target: {kind: GitRepository}", "    patch: '- {op: add, path: /spec/ignore, value: values.yaml}'"),
		"cluster/one.yaml": configMap("one", "a: ${A}"), "cluster/values.yaml": "no: manifest",
	}.render()
	expectProblems(t, tree)
	expect(t, "value", dataOf(t, tree, "one")["a"], "root")
	expect(t, "source", tree.Root.Source.text("spec", "url"), homeURL)
	if tree.Instance.Source != mustFind(t, tree, flux.OperatorGroup, "FluxInstance", "flux") || tree.Classic != nil || tree.Root.Definition.Owner != nil {
		t.Errorf("the instance is %+v, and the classic files are %+v", tree.Instance, tree.Classic)
	}

	broken := files{"cluster/flux.yaml": fluxInstance(homeSync, "kustomize: {patches: [{target: {kind: Kustomization}, patch: '- {op: remove, path: /spec/gone}'}]}")}
	expectProblems(t, broken.render(), "build-failed cluster/flux.yaml:8 the FluxInstance's patches do not apply to Kustomization flux-system/flux-system")
}

func TestInstanceFromTheChart(t *testing.T) {
	// The release lies behind the source that its own values name.
	for kind, prefix := range map[string]string{"GitRepository": "kubernetes/", "OCIRepository": ""} {
		values := "instance: {distribution: {version: 2.9, artifact: ''}, sync: {name: home, kind: " + kind + ", url: u, ref: r, path: " + prefix + "cluster}}"
		repository := files{
			"kubernetes/cluster/flux.yaml": kustomizationFrom(kind, "home", "flux", prefix+"flux"),
			"kubernetes/flux/values.yaml":  values,
			"kubernetes/flux/release.yaml": joined(
				withSpec(flux.SourceGroup+"/v1", "OCIRepository", "chart", "url: oci://registry.example.com/charts/flux-instance"),
				helmRelease("flux", "chartRef: {kind: OCIRepository, name: chart}", "valuesFrom: [{kind: ConfigMap, name: values}]",
					"values: {commonAnnotations: {a: ''}, instance: {components: [source-controller], cluster: {networkPolicy: false, domain: null}}}")),
			"kubernetes/flux/names.yaml": "nameReference: [{kind: ConfigMap, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/name}]}]",
			"kubernetes/flux/kustomization.yaml": "namespace: flux-system\nresources: [release.yaml]\nconfigurations: [names.yaml]\n" +
				"configMapGenerator: [{name: values, files: [values.yaml]}]",
		}
		expect(t, "clusters", Clusters(repository.fs()), []string{"kubernetes/cluster"})
		tree := Render(repository.fs(), Options{Path: "./kubernetes/cluster/"})
		expectProblems(t, tree)
		if tree.Instance == nil || tree.Instance.Err != nil {
			t.Fatalf("%s: the instance is %+v", kind, tree.Instance)
		}
		expect(t, "root", tree.Root.Name, "home")
		expect(t, "file", tree.Instance.Source.File, "kubernetes/flux/release.yaml")
		expect(t, "instance", tree.Instance.Object, parsed(t, `
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system, annotations: {a: ""}}
spec:
  distribution: {version: "2.9", registry: ghcr.io/fluxcd}
  components: [source-controller]
  cluster: {type: kubernetes, networkPolicy: false, multitenant: false, tenantDefaultServiceAccount: default}
  sync: {name: home, kind: `+kind+`, url: u, ref: r, interval: 1m, path: `+prefix+`cluster}`))
	}
}

func TestClassic(t *testing.T) {
	keys := newKeys(t)
	controller := func(name string) string {
		return manifest("apps/v1", "Deployment", "flux-system", name, "  labels: {app.kubernetes.io/version: v2.4.0}")
	}
	repository := files{
		"cluster/flux-system/gotk-components.yaml": joined(controller("source-controller"), controller("kustomize-controller")),
		"cluster/flux-system/gotk-sync.yaml":       joined(gitRepository("flux-system", "url: "+homeURL), kustomization("flux-system", "./cluster")),
		"cluster/flux-system/kustomization.yaml":   "resources: [gotk-components.yaml, gotk-sync.yaml]",
		"cluster/secret.yaml":                      encrypted(t, keys, secrets.YAML, secret("db", "a: b")),
	}
	tree := Render(repository.fs(), Options{Path: "cluster", Keys: keys})
	c := tree.Classic
	if c == nil || c.Kustomization != tree.Root.Definition || c.GitRepository != tree.Root.Source || len(tree.Kustomizations) != 1 {
		t.Fatalf("the classic files are %+v, for the root %+v", c, tree.Root)
	}
	expect(t, "facts", append([]string{c.Dir, c.Version}, c.Components...), []string{"cluster/flux-system", "v2.4.0", "source-controller", "kustomize-controller"})
	expect(t, "sealed", mustFind(t, tree, "", "Secret", "db").Sealed, true)

	repository["cluster/flux-system/kustomization.yaml"] += "\npatches: [{target: {kind: Kustomization}, patch: '- {op: add, path: /spec/decryption, value: {provider: sops}}'}]"
	tree = Render(repository.fs(), Options{Path: "cluster", Keys: keys})
	expect(t, "sealed, once the root patches itself", mustFind(t, tree, "", "Secret", "db").Sealed, false)
}

func TestARootThatIsAppliedByHand(t *testing.T) {
	tree := files{
		"cluster/config.yaml": joined(gitRepository("home", "url: "+homeURL),
			kustomizationFrom("GitRepository", "home", "cluster", "./cluster"), kustomizationFrom("GitRepository", "home", "app", "./app")),
		"app/one.yaml": configMap("one"),
	}.render()
	expect(t, "root", tree.Root.Name, "cluster")
	expect(t, "objects", applied(tree), []string{"app: ConfigMap flux-system/one"})
}

func TestClusters(t *testing.T) {
	instance := func(path string) string {
		return fluxInstance(strings.Replace(homeSync, "path: cluster", "path: '"+path+"'", 1))
	}
	for name, test := range map[string]struct {
		files files
		want  []string
	}{
		"nothing": {files: files{"README.md": "sync", "app/one.yaml": configMap("one"), "broken.yaml": "sync: ["}},
		"instances and classic roots": {files{
			"clusters/a/flux.yaml": instance("./clusters/a/"), "clusters/b/flux-system/gotk-sync.yaml": kustomization("flux-system", "./clusters/b"),
			".archive/flux.yaml": instance("old"), "old/app.yaml": kustomization("app", "app"), "docs/example.yaml": instance("clusters/example"),
		}, []string{"clusters/a", "clusters/b"}},
		"the repository's root": {files{"flux.yaml": instance("./")}, []string{"."}},
		"values in a ConfigMap": {files{"c/values.yaml": configMap("values", "values.yaml: |", "  instance:", "    sync: {path: c}")}, []string{"c"}},
		"a path with a variable": {
			files{"base/flux.yaml": instance("clusters/${NAME}"), "clusters/a/x": "", "clusters/b/deep/x": ""}, []string{"clusters/a", "clusters/b"},
		},
		"a sync beside other Kustomizations": {
			files{"flux/app/all.yaml": kustomization("self", "./flux") + "\n---\n" + kustomization("apps", "./apps")}, []string{"flux"},
		},
		"an instance that nothing applies": {files{
			"clusters/a/flux.yaml": instance("clusters/a"), "examples/flux.yaml": instance("clusters/b"), "clusters/b/one.yaml": configMap("one"),
		}, []string{"clusters/a"}},
		"such an instance beside Kustomizations": {files{
			"examples/flux.yaml": instance("docs"), "docs/x": "", "pi/apps.yaml": kustomization("apps", "apps"),
		}, []string{"pi"}},
		"such an instance above Kustomizations": {files{
			"setup/flux.yaml": instance("pi"), "pi/a/sync.yaml": kustomization("a", "apps/a"), "pi/b/sync.yaml": kustomization("b", "apps/b"),
		}, []string{"pi"}},
		"an instance behind a folder that does not build": {files{
			"a/flux.yaml": instance("a"), "b/flux.yaml": instance("b"), "b/kustomization.yaml": "resources: [",
		}, []string{"a", "b"}},
		"an own root beside an instance's": {files{"a/flux.yaml": instance("a"), "cluster/root.yaml": ownRoot}, []string{"a", "cluster"}},
		"an own root outside its folder":   {files{"setup/root.yaml": ownRoot, "cluster/flux.yaml": fluxInstance("components: []")}, []string{"cluster"}},
		"an own source and no root":        {files{"setup/root.yaml": ownRoot, "cluster/one.yaml": configMap("one")}, []string{"setup"}},
		"a path that is missing":           {files{"flux.yaml": instance("clusters/gone")}, []string{"clusters/gone"}},
		"Kustomizations that nothing leads to": {files{
			"kubernetes/pi/infra.yaml": kustomization("infra", "./infra"), "kubernetes/pi/more/podinfo.yaml": kustomizationFrom("GitRepository", "podinfo", "podinfo", "./"),
			"kubernetes/lab/infra.yaml": kustomization("infra", "./infra"),
			"infra/kustomization.yaml":  "resources: [vpn/sync.yaml, ../base/sync.yaml]",
			"infra/vpn/sync.yaml":       kustomization("vpn", "./infra/vpn/app"), "base/sync.yaml": kustomization("base", "./base/app"),
		}, []string{"kubernetes/lab", "kubernetes/pi"}},
	} {
		expect(t, name, Clusters(test.files.fs()), test.want)
	}
}
