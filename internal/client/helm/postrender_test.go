package helm

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestPostRendererFollowsHelmControllersOrder(t *testing.T) {
	r := Release{
		Owner:             report.Ref{Kind: "HelmRelease", Namespace: "flux-system", Name: "demo"},
		CommonLabels:      map[string]string{"tier": "common", "helm.toolkit.fluxcd.io/name": "other"},
		CommonAnnotations: map[string]string{"note": "true"},
	}
	err := yaml.Unmarshal([]byte(`
- kustomize:
    images: [{name: demo, newName: mirror.example.com/demo}]
    patches:
      - target: {kind: Pod}
        patch: '[{"op": "add", "path": "/metadata/labels", "value": {"tier": "patched", "patched": "yes"}}]'
`), &r.PostRenderers)
	if err != nil {
		t.Fatal(err)
	}
	got, err := postRenderer(r).Run(bytes.NewBufferString(`---
# a template that is only a comment
---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: "demo:1"}]}}
`))
	if err != nil {
		t.Fatal(err)
	}
	want := `apiVersion: v1
kind: Pod
metadata:
  annotations:
    note: "true"
  labels:
    helm.toolkit.fluxcd.io/name: demo
    helm.toolkit.fluxcd.io/namespace: flux-system
    patched: "yes"
    tier: common
  name: a
spec:
  containers:
  - image: mirror.example.com/demo:1
    name: a
---
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}
