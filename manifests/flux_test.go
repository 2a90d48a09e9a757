package manifests_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

func TestFluxFiles(t *testing.T) {
	instance, err := manifests.Instance{Spec: manifests.InstanceSpec{
		Distribution: manifests.Distribution{Version: "2.9.5", Registry: "ghcr.io/fluxcd"},
		Components:   manifests.DefaultComponents(),
		Cluster:      manifests.Cluster{Type: "kubernetes", Size: "small"},
		Sync:         manifests.Sync{Kind: "GitRepository", URL: "https://git.example.com/home/fleet", Ref: "refs/heads/main", Path: "./clusters/home"},
		Kustomize:    manifests.Kustomize{Patches: []manifests.Patch{manifests.DecryptionPatch("sops-age"), manifests.OrphanPatch()}},
	}}.Render()
	if err != nil {
		t.Fatal(err)
	}
	operator, err := manifests.Operator{}.Render()
	if err != nil {
		t.Fatal(err)
	}
	for name, got := range map[string][]byte{"flux-instance.yaml": instance, "flux-operator.yaml": operator} {
		want, err := os.ReadFile("testdata/" + name)
		if diff := cmp.Diff(string(want), string(got)); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got)\n%s", name, err, diff)
		}
	}
}

func TestAnOldFluxGetsTheAPIThatItServes(t *testing.T) {
	for version, want := range map[string]string{"2.5.1": "/v1beta2\n", "2.5.x": "/v1beta2\n", "2.6.0": "/v1\n", "2.x": "/v1\n"} {
		text, err := manifests.Operator{FluxVersion: version}.Render()
		if err != nil || !strings.Contains(string(text), "source.toolkit.fluxcd.io"+want) {
			t.Errorf("Flux %s: %v, want %q in\n%s", version, err, want, text)
		}
	}
}

// Kubernetes reads YAML 1.1, where "yes" and "0123" are not text.
func TestUsersTextStaysText(t *testing.T) {
	pieces := []string{"yes", "no", "0123", "1e3", "1.10", "null", "~", ": ", " #", "\n", "- ", "{", "'", `"`, "é", " ", "*a", "&a", "!!", "|", "\t", "---", "x"}
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		text := ""
		for range 1 + random.IntN(3) {
			text += pieces[random.IntN(len(pieces))]
		}
		parts, err := netbird.New(netbird.Wanted{}).Recipe().Render(manifests.Addon{}, map[string]string{"cluster-name": text})
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		var release struct {
			Spec struct {
				Values struct{ Cluster struct{ Name any } }
			}
		}
		for _, file := range parts[0].Files {
			if _, document, found := strings.Cut(string(file.Content), "---\napiVersion: helm"); found {
				err = yaml.Unmarshal([]byte("apiVersion: helm"+document), &release)
			}
		}
		if got := release.Spec.Values.Cluster.Name; err != nil || got != text {
			t.Fatalf("%q came back as %#v, %v", text, got, err)
		}
	}
}

func TestParseInstanceValues(t *testing.T) {
	const clean = "instance:\n  cluster: {size: medium, networkPolicy: false}\n  sharding: {key: a, shards: []}\n  storage: {class: '', size: ''}\nhealthcheck:\n  enabled: true\n"
	want := manifests.InstanceSpec{Cluster: manifests.Cluster{Size: "medium", NetworkPolicy: new(false)}}
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "# Ours\n---\n" + clean + "\n\n---\n"} {
		got, err := manifests.ParseInstanceValues([]byte(text))
		if diff := cmp.Diff(want, got.Spec); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}

	for text, want := range map[string]string{
		"instance:\n  componets: []\n":           `line 2: unknown field "componets"`,
		"instance:\n  components: hunter2\n":     "line 2: a value of type str does not belong here",
		"My values\ninstance:\n  wait: true\n":   "not YAML: line 2",
		"instance: {}\n---\ninstance: {}\n":      "more than one YAML document",
		"# " + strings.Repeat("x", 1<<20) + "\n": "larger than 1 MiB",
	} {
		_, err := manifests.ParseInstanceValues([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: %v, want %q", text, err, want)
		}
	}
}
