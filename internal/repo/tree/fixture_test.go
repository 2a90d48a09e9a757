package tree

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// files is a repository. Its cluster is at "cluster".
type files map[string]string

func (f files) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func (f files) render() *Tree { return Render(f.fs(), Options{Path: "cluster"}) }

// manifest writes an object, five lines long before the given ones.
func manifest(apiVersion, kind, namespace, name string, lines ...string) string {
	head := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n  namespace: %s\n", apiVersion, kind, name, namespace)
	return head + strings.Join(append(lines, ""), "\n")
}

func configMap(name string, data ...string) string {
	return manifest("v1", "ConfigMap", "flux-system", name, "data:\n"+indented(data))
}

func secret(name string, data ...string) string {
	return manifest("v1", "Secret", "flux-system", name, "stringData:\n"+indented(data))
}

func withSpec(apiVersion, kind, name string, spec ...string) string {
	return manifest(apiVersion, kind, "flux-system", name, "spec:\n"+indented(spec))
}

// kustomization writes a Flux Kustomization. Its path is on line 7, and the given fields
// start on line 9.
func kustomization(name, path string, spec ...string) string {
	return kustomizationFrom("GitRepository", "flux-system", name, path, spec...)
}

func kustomizationFrom(kind, source, name, path string, spec ...string) string {
	head := []string{"path: " + path, fmt.Sprintf("sourceRef: {kind: %s, name: %s}", kind, source)}
	return withSpec(flux.KustomizeGroup+"/v1", "Kustomization", name, append(head, spec...)...)
}

func gitRepository(name string, spec ...string) string {
	return withSpec(flux.SourceGroup+"/v1", "GitRepository", name, spec...)
}

func helmRelease(name string, spec ...string) string {
	return withSpec(flux.HelmGroup+"/v2", "HelmRelease", name, spec...)
}

func fluxInstance(spec ...string) string {
	return withSpec(flux.OperatorGroup+"/v1", "FluxInstance", "flux", spec...)
}

func resourceSet(spec ...string) string {
	return withSpec(flux.OperatorGroup+"/v1", "ResourceSet", "set", spec...)
}

const (
	homeURL  = "https://git.example.com/home/fleet.git"
	homeSync = "sync: {kind: GitRepository, url: '" + homeURL + "', ref: refs/heads/main, path: cluster}"
	sops     = "decryption: {provider: sops, secretRef: {name: sops-age}}"
)

func indented(lines []string) string {
	return "  " + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")
}

func joined(texts ...string) string { return strings.Join(texts, "---\n") }

// applied lists what the Kustomizations below the root apply.
func applied(t *Tree) []string {
	var names []string
	for _, k := range t.Kustomizations[1:] {
		for _, o := range k.Objects {
			names = append(names, k.Name+": "+o.Ref().String())
		}
	}
	return names
}

func problems(t *Tree) []string {
	var all []string
	for _, k := range t.Kustomizations {
		for _, p := range k.Problems {
			all = append(all, fmt.Sprintf("%s %s:%d %s", p.Kind, p.File, p.Line, p.Message))
		}
	}
	return all
}

// expectProblems holds the problems, in order, to the start of each.
func expectProblems(t *testing.T, tree *Tree, want ...string) {
	t.Helper()
	got := problems(tree)
	for i := range min(len(got), len(want)) {
		if strings.HasPrefix(got[i], want[i]) {
			got[i] = want[i]
		}
	}
	expect(t, "problems", got, want)
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mustFind(t *testing.T, tree *Tree, group, kind, name string) *Object {
	t.Helper()
	o := tree.Find(group, kind, "flux-system", name)
	if o == nil {
		t.Fatalf("no %s %s among %q; problems: %q", kind, name, applied(tree), problems(tree))
	}
	return o
}

func dataOf(t *testing.T, tree *Tree, name string) map[string]string {
	t.Helper()
	data, _, _ := unstructured.NestedStringMap(mustFind(t, tree, "", "ConfigMap", name).Object, "data")
	return data
}
