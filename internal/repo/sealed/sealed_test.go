package sealed_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/lab/testkeys"
	"github.com/pilotlight-sh/pilotlight/internal/repo/sealed"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestOpens(t *testing.T) {
	old, latest, other := testkeys.NewSealing(t), testkeys.NewSealing(t), testkeys.NewSealing(t)
	keys := sealed.Keys(parse(t, old.Secret("kube-system", "old")), parse(t, latest.Secret("kube-system", "latest")))
	strict := latest.Seal(t, "web/login", "x")
	for name, c := range map[string]struct {
		scope, spec string
		opens       bool
	}{
		"strict":                  {"", "encryptedData: {a: " + strict + "}", true},
		"two generations":         {"", "encryptedData: {a: " + strict + ", b: " + old.Seal(t, "web/login", "x") + "}", true},
		"namespace-wide":          {"namespace-wide", "encryptedData: {a: " + old.Seal(t, "web", "x") + "}", true},
		"cluster-wide":            {"cluster-wide", "encryptedData: {a: " + old.Seal(t, "", "x") + "}", true},
		"the oldest form":         {"", "data: " + strict, true},
		"one value of a lost key": {"", "encryptedData: {a: " + strict + ", b: " + other.Seal(t, "web/login", "x") + "}", false},
		"renamed":                 {"", "encryptedData: {a: " + old.Seal(t, "web/former", "x") + "}", false},
		"another scope":           {"cluster-wide", "encryptedData: {a: " + strict + "}", false},
		"cut short":               {"", "encryptedData: {a: " + strict[:len(strict)-8] + "}", false},
		"not sealed":              {"", "encryptedData: {a: AgBub3Q=, b: ''}", false},
	} {
		object := parse(t, fmt.Sprintf("metadata: {namespace: web, name: login, annotations: {sealedsecrets.bitnami.com/%s: 'true'}}\nspec: {%s}", c.scope, c.spec))
		if got := keys.Opens(object); got != c.opens {
			t.Errorf("%s: opens is %t", name, got)
		}
	}
}

func TestKeysAreThoseThatTheControllerLoads(t *testing.T) {
	key := testkeys.NewSealing(t)
	retired := func(name string) string {
		return strings.Replace(key.Secret("ns", name), ": active", ": compromised", 1)
	}
	for text, want := range map[string]int{
		key.Secret("ns", "a"): 1, retired("a"): 0, retired("sealed-secrets-key"): 1,
		strings.Replace(key.Secret("ns", "a"), "tls.crt", "ca.crt", 1): 0,
	} {
		if got := len(sealed.Keys(parse(t, text))); got != want {
			t.Errorf("got %d keys, want %d, of %.200s", got, want, text)
		}
	}
}

func TestNamespace(t *testing.T) {
	const release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {namespace: a, name: s}\nspec: {chart: {spec: {chart: sealed-secrets}}, %s}"
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {namespace: d, name: s}\nspec: {template: {spec: {containers: [{image: '%s'}]}}}"
	for text, want := range map[string]string{
		fmt.Sprintf(release, ""):                                                    "a",
		fmt.Sprintf(release, "targetNamespace: b"):                                  "b",
		fmt.Sprintf(release, "values: {namespace: c}"):                              "c",
		fmt.Sprintf(deployment, "docker.io/bitnami/sealed-secrets-controller:0.30"): "d",
		fmt.Sprintf(deployment, "example.com/sealed-secrets-web:3"):                 "",
	} {
		if got := sealed.Namespace(tree.Render(fstest.MapFS{"home/a.yaml": {Data: []byte(text)}}, tree.Options{Path: "home"})); got != want {
			t.Errorf("got %q, want %q, for %s", got, want, text)
		}
	}
}
