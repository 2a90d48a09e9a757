package gotk_test

import (
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// As `flux bootstrap` writes it with a registry, a pull Secret, a toleration, a
// domain, a log level and no network policy.
const components = `# Flux Version: v2.8.8
# Components: source-controller
apiVersion: apps/v1
kind: Deployment
metadata:
  name: source-controller
  namespace: flux-system
  labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/version: v2.8.8}
spec:
  template:
    spec:
      imagePullSecrets: [{name: mirror}]
      tolerations: [{key: pi, operator: Exists}]
      containers:
        - name: manager
          image: registry.example.com/flux/source-controller:v1.8.0
          args:
            - --watch-all-namespaces=true
            - --log-level=debug
            - --storage-adv-addr=source-controller.$(RUNTIME_NAMESPACE).svc.attic.lan.
`

const sync = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 1m0s, url: "https://git.example.com/fleet", ref: {tag: v1}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 10m0s, path: ./home, prune: false, sourceRef: {kind: GitRepository, name: flux-system}}
`

const shared = `[{"op": "add", "path": "/spec/replicas", "value": 1}]`

func repository() fstest.MapFS {
	head := fstest.MapFS{}
	for name, content := range map[string]string{
		"home/flux-system/gotk-components.yaml": components,
		"home/flux-system/gotk-sync.yaml":       sync,
		"home/flux-system/kustomization.yaml":   "resources:\n- gotk-components.yaml\n- gotk-sync.yaml\n- ../web.yaml\npatchesStrategicMerge:\n- cpu.yaml\n",
		"home/flux-system/cpu.yaml":             "apiVersion: apps/v1\r\nkind: Deployment\r\nmetadata: {name: source-controller, namespace: flux-system}\r\nspec: {paused: false}\r\n",
		"home/web.yaml":                         "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, namespace: shop}\nspec: {}\n",
		"home/kustomization.yaml":               "resources: [flux-system]\npatches:\n- target: {kind: Deployment}\n  patch: '" + shared + "'\n",
	} {
		head[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return head
}

func TestSpecCarriesOverWhatBootstrapAndTheUserChose(t *testing.T) {
	head := repository()
	got, err := gotk.Spec(head, tree.Render(head, tree.Options{Path: "home"}))
	want := manifests.InstanceSpec{
		Distribution: manifests.Distribution{Version: "2.8.8", Registry: "registry.example.com/flux", ImagePullSecret: "mirror"},
		Components:   []string{"source-controller"},
		Cluster:      manifests.Cluster{Type: "kubernetes", Domain: "attic.lan", NetworkPolicy: new(false)},
		Sync:         manifests.Sync{Kind: "GitRepository", URL: "https://git.example.com/fleet", Ref: "refs/heads/master", Path: "./home", Interval: "1m0s"},
		Kustomize: manifests.Kustomize{Patches: []manifests.Patch{
			{
				Target: &manifests.PatchTarget{Kind: "Deployment", Name: "source-controller"},
				Patch: "- op: add\n  path: /spec/template/spec/tolerations\n  value:\n  - key: pi\n    operator: Exists\n" +
					"- op: add\n  path: /spec/template/spec/containers/0/args/-\n  value: --log-level=debug\n",
			},
			{Target: &manifests.PatchTarget{Kind: "Deployment", Name: "source-controller"}, Patch: "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: source-controller, namespace: flux-system}\nspec: {paused: false}\n"},
			{Target: &manifests.PatchTarget{Kind: "Deployment"}, Patch: shared},
			{Target: &manifests.PatchTarget{Kind: "GitRepository"}, Patch: "- op: add\n  path: /spec/ref\n  value:\n    tag: v1\n"},
			{Target: &manifests.PatchTarget{Kind: "Kustomization"}, Patch: "- op: add\n  path: /spec/prune\n  value: false\n"},
		}},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got)\n%s", err, diff)
	}
}

func TestRemoveKeepsWhatOthersUse(t *testing.T) {
	head := repository()
	d := draft.New(head, tree.Options{Path: "home"})
	if err := gotk.Remove(d); err != nil {
		t.Fatal(err)
	}
	left, _ := fs.Glob(d.FS(), "home/flux-system/*")
	inner, _ := fs.ReadFile(d.FS(), "home/flux-system/kustomization.yaml")
	outer, _ := fs.ReadFile(d.FS(), "home/kustomization.yaml")
	got := []any{left, string(inner), string(outer), d.Verify()}
	want := []any{[]string{"home/flux-system/kustomization.yaml"}, "resources:\n- ../web.yaml\n", string(head["home/kustomization.yaml"].Data), nil}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
