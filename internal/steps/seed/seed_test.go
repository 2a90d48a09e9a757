package seed

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

type texts = map[string]string

// decrypting is a Kustomization in a namespace of its own, for the folder of that name.
func decrypting(namespace, secret string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: %[1]s}
spec:
  interval: 1h
  prune: true
  path: ./%[1]s
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  decryption: {provider: sops, secretRef: {name: %[2]s}}
`, namespace, secret)
}

func TestAgeKey(t *testing.T) {
	key, other := pipelinetest.NewKey(t), pipelinetest.NewKey(t)
	login := func(to secrets.Keyring, namespace string) string {
		return pipelinetest.Encrypt(t, to, pipelinetest.Secret(namespace, "login", texts{"password": "hunter2"}))
	}
	wiped := func(more texts) pipelinetest.World {
		files := texts{"clusters/home/login.yaml": login(key, "default")}
		maps.Copy(files, more)
		return pipelinetest.World{Flux: pipelinetest.FluxInGit, Keys: key, Files: files}
	}
	holds := func(namespace string, want secrets.Keyring) func(*testing.T, *pipelinetest.Scene, *pipelinetest.Outcome) {
		return func(t *testing.T, s *pipelinetest.Scene, o *pipelinetest.Outcome) {
			secret, err := s.Connect().Secret(t.Context(), namespace, "sops-age")
			if err != nil {
				t.Fatal(err)
			}
			if got := keyring.InSecret(secret.Data).Recipients(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want.Recipients()))) {
				t.Errorf("%s has the keys %s, want %s", namespace, got, want)
			}
			o.NeverSaid("AGE-SECRET-KEY")
		}
	}
	seeded := []string{"create Namespace flux-system", "create Secret flux-system/sops-age"}
	occupied := wiped(nil)
	occupied.Objects = pipelinetest.Secret("flux-system", "sops-age", texts{"age.agekey": string(other.Marshal()), "note.txt": "ours"})

	pipelinetest.Cases{
		"a personal key beside the cluster's stays out": {
			World: wiped(nil), Given: func(_ *testing.T, s *pipelinetest.Scene) { s.Keys.Key = other.Merge(key) },
			Writes: seeded, Then: holds("flux-system", key),
		},
		"the keys that the Secret holds stay": {
			World: occupied, Writes: []string{"update Secret flux-system/sops-age"},
			Then: func(t *testing.T, s *pipelinetest.Scene, o *pipelinetest.Outcome) {
				holds("flux-system", key.Merge(other))(t, s, o)
				if held := s.Cluster.Secret("flux-system", "sops-age"); held["age.agekey"] != string(other.Marshal()) || held["note.txt"] != "ours" {
					t.Errorf("an entry has changed; there are %q", slices.Collect(maps.Keys(held)))
				}
			},
		},
		"each namespace that decrypts gets it": {
			World:  wiped(texts{"clusters/home/media.yaml": decrypting("media", "sops-age"), "media/login.yaml": login(key, "media")}),
			Writes: []string{"create Namespace flux-system", "create Namespace media", "create Secret flux-system/sops-age", "create Secret media/sops-age"},
			Then:   holds("media", key),
		},
		"a tenant with a key of its own does not": {
			World: wiped(texts{
				"clusters/home/tenant.yaml": decrypting("tenant", "own-key"), "tenant/login.yaml": login(other, "tenant"),
				"clusters/home/own-key.yaml": pipelinetest.Encrypt(t, key, pipelinetest.Secret("tenant", "own-key", texts{"own.agekey": string(other.Marshal())})),
			}),
			Writes: []string{"create Namespace flux-system", "create Namespace tenant", "create Secret flux-system/sops-age"},
		},
	}.Check(t, func(s *pipelinetest.Scene) []pipeline.Step {
		key := agekey.New(s.Keys)
		return []pipeline.Step{Namespaces(), AgeKey(key), key.Settle()}
	})
}

func TestEarlySecrets(t *testing.T) {
	const flux = `
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  distribution: {version: 2.9.5, registry: ghcr.io/fluxcd, imagePullSecret: registry}
  sync: {kind: GitRepository, url: "$URL", ref: refs/heads/main, path: clusters/home}
`
	key := pipelinetest.NewKey(t)
	registry := func(password string) string {
		return pipelinetest.Secret("flux-system", "registry", texts{"password": password})
	}
	world := func(loose, objects string) pipelinetest.World {
		files := texts{"clusters/home/flux.yaml": flux}
		if loose != "" {
			files["bootstrap/registry.sops.yaml"] = pipelinetest.Encrypt(t, key, loose)
		}
		return pipelinetest.World{Keys: key, Files: files, Objects: objects}
	}
	pipelinetest.Cases{
		"a file outside the tree has it": {
			World: world(registry("hunter2"), ""), Writes: []string{"create Namespace flux-system", "create Secret flux-system/registry"},
			Then: func(t *testing.T, s *pipelinetest.Scene, o *pipelinetest.Outcome) {
				pipelinetest.Contains(t, s.Cluster.Secret("flux-system", "registry")["password"], "hunter2")
				o.NeverSaid("hunter2")
			},
		},
		"such a file replaces nothing": {World: world(registry("hunter2"), registry("newer"))},
		"only the cluster has it":      {World: world("", registry("by hand"))},
		"nothing has it":               {World: world("", ""), Refusal: []string{"Secret flux-system/registry", "pull its own images"}},
	}.Check(t, func(*pipelinetest.Scene) []pipeline.Step { return []pipeline.Step{Namespaces(), EarlySecrets()} })
}

func TestNamespaces(t *testing.T) {
	wiped := func(objects string) pipelinetest.World {
		return pipelinetest.World{Flux: pipelinetest.FluxInGit, Objects: objects}
	}
	const held = "{apiVersion: v1, kind: Namespace, metadata: {name: flux-system, finalizers: [example.com/hold]}}"
	pipelinetest.Cases{
		"a missing one": {World: wiped(""), Writes: []string{"create Namespace flux-system"}},
		"a plain one":   {World: wiped("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}")},
		"one with marks that Flux would remove": {
			World: wiped("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system, labels: {team: home}}}"), Writes: []string{"update Namespace flux-system"},
		},
		"one that is terminating": {
			World: wiped(held), Given: func(_ *testing.T, s *pipelinetest.Scene) {
				s.Cluster.Delete("Namespace", "", "flux-system")
				s.Sink = func(event report.Event) {
					if event == (report.Task{Title: "Wait for Namespace flux-system to finish terminating"}) {
						s.Cluster.Put("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system, finalizers: null}}")
					}
				}
			},
			Writes: []string{"delete Namespace flux-system", "create Namespace flux-system"},
		},
		"the same in a dry run": {
			World: wiped(held), Given: func(_ *testing.T, s *pipelinetest.Scene) {
				s.Cluster.Delete("Namespace", "", "flux-system")
				s.DryRun = true
			},
			Writes: []string{"delete Namespace flux-system"}, Says: []string{"the rest of the plan depends"},
		},
	}.Check(t, func(*pipelinetest.Scene) []pipeline.Step { return []pipeline.Step{Namespaces()} })
}
