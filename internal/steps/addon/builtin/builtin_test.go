package builtin

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fluxcd/pkg/ssa/utils"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/ingress"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// samples give each type of option a value, some of which YAML would misread.
var samples = map[string]string{
	"email": "admin@example.com", "url": "https://server.example.com/path", "secret": "*{not:yaml", "text": "no: # one", "label": "123",
	"cidrs": "10.43.0.0/16,fd00::/64", "ip": "10.43.0.80", "tags": "tag:home,tag:k8s", "domain": "null", "count": "2", "switch": "false",
	"cron": "*/5 * * * *", "size": "0", "chart": "oci://example.com/chart", "image": "example.com/image:1", "version": "1.2.3", "": "2030-01-02",
}

func samplesFor(recipe manifests.Recipe) map[string]string {
	values := map[string]string{}
	for _, option := range recipe.Options {
		if values[option.Name] = samples[option.Type]; len(option.Choices) > 0 {
			values[option.Name] = option.Choices[len(option.Choices)-1]
		}
	}
	return values
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func withDefaults(t *testing.T, recipe manifests.Recipe, chosen map[string]string) map[string]string {
	values := map[string]string{"secrets-namespace": "cert-manager"}
	for _, option := range recipe.Options {
		if option.Default != "" {
			values[option.Name] = must(addon.Parse(option, option.Default))(t)
		} else if option.Required {
			values[option.Name] = samples[option.Type]
		}
	}
	maps.Copy(values, chosen)
	return values
}

func assemble(t *testing.T, recipe manifests.Recipe, place manifests.Addon, values map[string]string) []manifests.File {
	place.Dir = "clusters/home/addons/" + recipe.Name
	parts := must(recipe.Render(place, values))(t)
	if shielded := values["k3s-values"]; shielded != "" {
		parts = ingress.BehindGate(parts, ingress.RolloutOf(shielded).Gate())
	}
	return must(place.Assemble(recipe.Name, parts...))(t)
}

func objectsOf(t *testing.T, files []manifests.File) (all []*unstructured.Unstructured) {
	for _, file := range files {
		all = append(all, must(utils.ReadObjects(bytes.NewReader(file.Content)))(t)...)
	}
	return all
}

func golden(t *testing.T, name string, files []manifests.File) {
	t.Helper()
	var text []byte
	for _, file := range files {
		text = fmt.Appendf(text, "-- %s --\n%s", file.Path, file.Content)
	}
	file := filepath.Join("testdata", name+".golden")
	if *update {
		if err := os.WriteFile(file, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(string(must(os.ReadFile(file))(t)), string(text)); diff != "" {
		t.Errorf("%s (-want +got; -update rewrites it):\n%s", file, diff)
	}
}

func TestGoldenAddons(t *testing.T) {
	chosen := map[string]map[string]string{
		"alerts":       {"to": "ntfy", "address": "https://ntfy.example.com/topic", "cluster": "home"},
		"backup":       {"cluster-name": "home", "scripts": "run.sh: exit", "repository-volume": "nfs: {server: nas, path: /backup}"},
		"cert-manager": {"ca-certificate": "certificate\n", "ca-key": "key\n", "acme-email": "admin@example.com", "dns-token": "token"},
		"netbird":      {"api-key": "nbp_key", "chart": manifests.DefaultNetBirdChart, "version": manifests.DefaultNetBirdVersion, "management-url": "https://netbird.example.com", "cluster-name": "home"},
		"tailscale":    {"hostname": "home", "subnet": "10.43.0.0/16", "auth-key": "key"},
		"private-ingress": {
			"domain": "home.example.com", "issuer": "acme", "replicas": "3", "crds-from": "k3s", "k3s-values": must(ingress.Shield(""))(t),
		},
	}
	for _, recipe := range Recipes() {
		golden(t, recipe.Name, assemble(t, recipe, manifests.Addon{}, withDefaults(t, recipe, chosen[recipe.Name])))
	}
}

// A re-run compares the options with what it reads back, so each has to come back as it went in.
func TestEveryOptionIsReadBackFromItsPlace(t *testing.T) {
	for _, recipe := range Recipes() {
		for _, place := range []manifests.Addon{{}, {Namespace: "flux", ServiceAccount: "kustomize-controller"}} {
			values := withDefaults(t, recipe, samplesFor(recipe))
			objects := objectsOf(t, assemble(t, recipe, place, values))
			for _, option := range recipe.Options {
				if len(option.At) == 0 {
					continue
				}
				i := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool {
					return o.GetKind() == option.At[0] && o.GetName() == option.At[1]
				})
				if i < 0 {
					t.Fatalf("%s has no %v for %s", recipe.Name, option.At[:2], option.Name)
				}
				got := addon.Read(option, objects[i].Object)
				if option.At[0] == "Secret" {
					got = nested.Text(objects[i].Object, "stringData", option.At[2])
				}
				if got == "" || got != values[option.Name] {
					t.Errorf("%s of %s comes back as %q, not %q", option.Name, recipe.Name, got, values[option.Name])
				}
			}
		}
	}
}

func TestRoutesAreReadBack(t *testing.T) {
	service := manifests.Backend{Namespace: "123", Name: "true", Port: 53}
	ports := ingress.Ports{"tcp-20000": {Protocol: "tcp", Exposed: 20000, Inner: 20000}, "udp-53": {Protocol: "udp", Exposed: 53, Inner: 20001}}
	var all []manifests.File
	for _, route := range []manifests.Route{
		{Protocol: "https", Host: "wiki.home.example.com", To: service},
		{Protocol: "https", Host: "3d.home.example.com", To: manifests.Backend{Scheme: "http", Name: "192.168.1.20", Port: 8080}},
		{Protocol: "tcp", Port: 20000, To: service},
		{Protocol: "udp", Port: 53, To: service},
	} {
		files := must(route.Render())(t)
		objects := objectsOf(t, files)
		read, found := ingress.ReadRoute(objects[0], ports, func(string, string) string {
			return nested.Text(objects[len(objects)-1].Object, "spec", "externalName")
		})
		if !found || read != route {
			t.Errorf("%+v comes back as %+v", route, read)
		}
		objects[0].SetAnnotations(nil)
		if _, found := ingress.ReadRoute(objects[0], ports, nil); found {
			t.Errorf("%+v counts as private without its class", route)
		}
		all = append(all, files...)
	}
	golden(t, "routes", all)
}
