package adopt_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/adopt"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
)

type files = map[string]string

const (
	folder   = "clusters/home/pilotlight-adopted/"
	password = "correct-horse-battery"
)

// object writes a manifest. name is NAMESPACE/NAME or NAME, and metadata has more fields in flow style.
func object(apiVersion, kind, name, metadata, rest string) string {
	if namespace, own, found := strings.Cut(name, "/"); found {
		name = own + ", namespace: " + namespace
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, %s}\n%s\n", apiVersion, kind, name, metadata, rest)
}

func secret(name, metadata string) string {
	return object("v1", "Secret", name, metadata, "stringData: {password: "+password+"}")
}

func deployment(name, podSpec string) string {
	return object("apps/v1", "Deployment", name, "", "spec: {template: {spec: {"+podSpec+"}}}")
}

func sealingKey(name string) string {
	return object("v1", "Secret", name, "labels: {sealedsecrets.bitnami.com/sealed-secrets-key: active}", "type: kubernetes.io/tls\nstringData: {tls.crt: c, tls.key: "+password+"}")
}

// classic is what `flux bootstrap` commits, with more fields for the root.
func classic(rootSpec string, more files) files {
	all := files{
		"clusters/home/flux-system/kustomization.yaml":   "resources: [gotk-components.yaml, gotk-sync.yaml]\n",
		"clusters/home/flux-system/gotk-components.yaml": object("v1", "Namespace", "flux-system", "", "") + pipelinetest.Controller("flux-system", "source-controller", "2.9.0"),
		"clusters/home/flux-system/gotk-sync.yaml": object("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/flux-system", "", "spec: {interval: 1m, url: '$URL', ref: {branch: main}, secretRef: {name: flux-system}}") +
			object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/flux-system", "", "spec: {interval: 1m, prune: true, path: ./clusters/home, sourceRef: {kind: GitRepository, name: flux-system}, "+rootSpec+"}"),
	}
	all["clusters/home/flux-system/gotk-components.yaml"] += pipelinetest.Controller("flux-system", "kustomize-controller", "2.9.0") + pipelinetest.Controller("flux-system", "helm-controller", "2.9.0") +
		pipelinetest.Controller("flux-system", "notification-controller", "2.9.0")
	maps.Copy(all, more)
	return all
}

// pgpFile has the shape of a Secret that only a PGP key opens.
func pgpFile(name string) string {
	const value = "'ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]'"
	return object("v1", "Secret", name, "", "stringData: {password: "+value+"}\nsops: {lastmodified: '2026-01-01T00:00:00Z', version: 3.9.0, mac: "+value+
		", pgp: [{fp: ABCD, created_at: '2026-01-01T00:00:00Z', enc: '-----BEGIN PGP MESSAGE-----'}]}")
}

// writeAs applies objects as a program of that name would.
func writeAs(t *testing.T, s *pipelinetest.Scene, manager, manifest string) {
	t.Helper()
	written := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), &written.Object); err != nil {
		t.Fatal(err)
	}
	if err := s.Connect().ApplyAs(plan.AllowWrites(t.Context()), manager, nil, written); err != nil {
		t.Fatal(err)
	}
}

// run is the command. It gives each gap as "state Kind name: reason".
func run(t *testing.T, s *pipelinetest.Scene, names ...string) (outcome *pipelinetest.Outcome, gaps []string) {
	t.Helper()
	outcome = s.Observe(func(events report.Sink) ([]report.Change, error) {
		result, err := bootstrap.Adopt(t.Context(), bootstrap.AdoptOptions{
			RunOptions: bootstrap.RunOptions{DryRun: s.DryRun, Events: events}, Cluster: bootstrap.ClusterOptions{Kubeconfig: s.Kubeconfig},
			Repository: bootstrap.RepositoryOptions(s.Repository), Keys: bootstrap.KeyOptions(s.Keys), Names: names,
		})
		gaps = describe(result.Gaps)
		return result.Changes, err
	})
	if writes := slices.DeleteFunc(slices.Clone(outcome.ClusterWrites), func(write string) bool { return strings.Contains(strings.ToLower(write), "lease") }); len(writes) > 0 {
		t.Errorf("adopt wrote to the cluster: %q", writes)
	}
	return outcome.NeverSaid(password), gaps
}

func describe(gaps []report.Gap) (lines []string) {
	for _, gap := range gaps {
		lines = append(lines, fmt.Sprintf("%s %s: %s", gap.State, gap.Ref, gap.Reason))
	}
	return lines
}

// wiped is a new cluster, with the repository of an old one.
func wiped(t *testing.T, old *pipelinetest.Scene) *pipelinetest.Scene {
	t.Helper()
	repository := old.Repo.Files(t)
	for name, text := range repository {
		repository[name] = strings.ReplaceAll(text, old.Repo.URL, "$URL")
	}
	return pipelinetest.World{Files: repository, Keys: old.Keys.Key}.Start(t)
}

func restore(s *pipelinetest.Scene) *pipelinetest.Outcome {
	return s.Run(agekey.OpensTree(), seed.Namespaces(), adopt.Restore())
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
