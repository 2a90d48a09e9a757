package check_test

import (
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	home         = "clusters/home"
	instanceFile = home + "/flux-system/flux-instance.yaml"
)

var clusterKey = sync.OnceValue(func() secrets.Keyring { return must(secrets.Generate()) })

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// files maps paths to contents.
type files map[string]string

func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func (f files) fs() fs.FS {
	fsys := fstest.MapFS{}
	for name, content := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return fsys
}

func (f files) render(withKey bool) *tree.Tree {
	opts := tree.Options{Path: home, Helm: chart.Offline}
	if withKey {
		opts.Keys = clusterKey()
	}
	return tree.Render(f.fs(), opts)
}

// installed is what `up` commits for Flux itself.
func installed() files {
	instance := manifests.Instance{Spec: manifests.InstanceSpec{
		Distribution: manifests.Distribution{Version: versions.Flux, Registry: "ghcr.io/fluxcd"},
		Sync: manifests.Sync{
			Kind: "GitRepository", URL: "https://git.example.com/home/fleet", Ref: "refs/heads/main", Path: home, PullSecret: "flux-system",
		},
		Kustomize: manifests.Kustomize{Patches: []manifests.Patch{manifests.DecryptionPatch("sops-age"), manifests.OrphanPatch()}},
	}}
	return files{
		home + "/flux-system/flux-operator.yaml": string(must(manifests.Operator{}.Render())),
		instanceFile:                             string(must(instance.Render())),
	}
}

func encrypted(namespace, name, recipient string) string {
	plain := fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: %s}\nstringData: {TOKEN: correct-horse}\n", name, namespace)
	return string(must(secrets.EncryptSecret([]byte(plain), secrets.Rule{Recipients: []string{recipient}})))
}

// syncOf writes a Kustomization of the folder of its name, with more lines of spec.
func syncOf(name string, spec ...string) string {
	return fmt.Sprintf(`---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %s, namespace: flux-system}
spec:
  interval: 10m
  path: ./%[1]s
  sourceRef: {kind: GitRepository, name: flux-system}
  %s
`, name, strings.Join(spec, "\n  "))
}

// releaseOf writes a pinned release of a chart, and its source, in namespace default.
func releaseOf(chart string, spec ...string) string {
	return fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: %s, namespace: default}
spec: {url: "oci://registry.example.com/charts/%[1]s", ref: {tag: 1.0.0}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: default}
spec:
  chartRef: {kind: OCIRepository, name: %[1]s}
  %s
`, chart, strings.Join(spec, "\n  "))
}

// objectOf writes an object. what is as in "apps/v1 Deployment media/web".
func objectOf(what string, lines ...string) string {
	parts := strings.Fields(what)
	namespace, name, found := strings.Cut(parts[2], "/")
	if !found {
		namespace, name = "", namespace
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %q, namespace: %q}\n%s\n", parts[0], parts[1], name, namespace, strings.Join(lines, "\n"))
}

// expect holds the findings against lines such as "error crd-order: some words".
func expect(t *testing.T, findings []check.Finding, want ...string) {
	t.Helper()
	ok := len(findings) == len(want)
	var got []string
	for i, f := range findings {
		head := fmt.Sprintf("%s %s", f.Severity, f.Rule)
		got = append(got, fmt.Sprintf("%s: %s:%d: %s; %s", head, f.File, f.Line, f.Message, f.Fix))
		if ok {
			wantHead, words, _ := strings.Cut(want[i], ": ")
			ok = head == wantHead && strings.Contains(got[i], words)
		}
	}
	if !ok {
		t.Errorf("got:\n\t%s\nwant:\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}
