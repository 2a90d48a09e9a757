package manifests_test

import (
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const holdersOfData = `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: orders, namespace: shop, annotations: {note: mine}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: cache, namespace: shop, annotations: {kustomize.toolkit.fluxcd.io/prune: enabled}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}}
`

// pruning renders a cluster, and gives each of holdersOfData's annotations.
func pruning(t *testing.T, patches []manifests.Patch, files ...manifests.File) map[string]map[string]string {
	t.Helper()
	instance, err := manifests.Instance{Spec: manifests.InstanceSpec{
		Sync:      manifests.Sync{Kind: "GitRepository", URL: "https://git.example.com/home/fleet", Path: "./cluster"},
		Kustomize: manifests.Kustomize{Patches: patches},
	}}.Render()
	if err != nil {
		t.Fatal(err)
	}
	repository := fstest.MapFS{"cluster/instance.yaml": {Data: instance}}
	for _, file := range files {
		repository[file.Path] = &fstest.MapFile{Data: file.Content}
	}
	annotations := map[string]map[string]string{}
	for _, object := range tree.Render(repository, tree.Options{Path: "cluster"}).Objects() {
		if object.GetAPIVersion() == "v1" {
			annotations[object.GetName()] = object.GetAnnotations()
		}
	}
	return annotations
}

func kept(onSettings map[string]string) map[string]map[string]string {
	const prune = "kustomize.toolkit.fluxcd.io/prune"
	return map[string]map[string]string{
		"shop": {prune: "disabled"}, "orders": {prune: "disabled", "note": "mine"}, "disk": {prune: "disabled"},
		"cache": {prune: "enabled"}, "settings": onSettings,
	}
}

func TestTheRootKeepsDataAndItsOwnPatches(t *testing.T) {
	const own = `[{target: {kind: ConfigMap}, patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {own: patch}}}"}]`
	root, patched := &manifests.PatchTarget{Kind: "Kustomization"}, map[string]string{"own": "patch"}
	for name, c := range map[string]struct {
		patch      manifests.Patch
		onSettings map[string]string
	}{
		"no patches of its own": {manifests.OrphanPatch(), nil},
		"a JSON patch":          {manifests.Patch{Target: root, Patch: "- {op: add, path: /spec/patches, value: " + own + "}"}, patched},
		"a merge patch":         {manifests.Patch{Target: root, Patch: "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a}\nspec: {patches: " + own + "}"}, patched},
	} {
		patches, err := manifests.KeepingData([]manifests.Patch{c.patch})
		if again, againErr := manifests.KeepingData(patches); err != nil || againErr != nil || len(again) != 2 {
			t.Fatalf("%s: %d patches, %v, %v", name, len(again), err, againErr)
		}
		got := pruning(t, patches, manifests.File{Path: "cluster/shop.yaml", Content: []byte(holdersOfData)})
		if diff := cmp.Diff(kept(c.onSettings), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAddonsKeepData(t *testing.T) {
	place := manifests.Addon{Dir: "cluster/addons/shop"}
	objects := manifests.File{Path: "shop.yaml", Content: []byte(holdersOfData)}
	assembled, err := place.Assemble("shop", manifests.Part{Name: "shop", Folder: "app", Files: []manifests.File{objects}})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(kept(nil), pruning(t, nil, assembled...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
