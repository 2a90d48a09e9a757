package classic

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/install"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
)

const dir = "clusters/home/flux-system/"

const components = `# Flux Version: v2.9.4
# Components: source-controller
apiVersion: v1
kind: Namespace
metadata: {name: flux-system, labels: {app.kubernetes.io/part-of: flux}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: source-controller, namespace: flux-system, labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/version: v2.9.4}}
spec: {replicas: 1, template: {spec: {containers: [{name: manager, image: "ghcr.io/fluxcd/source-controller:v1.9.4"}]}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: by-hand, namespace: flux-system} # ours
`

const sync = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 1m0s, url: "$URL", ref: {branch: main}, secretRef: {name: flux-system}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 10m0s, path: ./clusters/home, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}
`

func bootstrapped(t *testing.T, state pipelinetest.FluxState, components string) *pipelinetest.Scene {
	return pipelinetest.World{Flux: state, Files: map[string]string{
		dir + "gotk-components.yaml": components, dir + "gotk-sync.yaml": sync, dir + "kustomization.yaml": "resources:\n- gotk-components.yaml\n- gotk-sync.yaml\n",
	}}.Start(t)
}

func run(t *testing.T, s *pipelinetest.Scene, migrate bool, version string) *pipelinetest.Outcome {
	t.Helper()
	flux, err := install.Parse(install.Options{Version: version})
	if err != nil {
		t.Fatal(err)
	}
	return s.Run(Migrate(migrate), flux.DefineOperator(), flux.CompareWithGit(), (&publish.Publisher{}).Step())
}

var migration = []string{
	"create File " + dir + "additions.yaml", "create File " + dir + "flux-instance.yaml", "create File " + dir + "flux-operator.yaml",
	"delete File " + dir + "gotk-components.yaml", "delete File " + dir + "gotk-sync.yaml", "update File " + dir + "kustomization.yaml", "create Commit main",
}

func TestTheFilesStayUnlessTheUserAsks(t *testing.T) {
	s := bootstrapped(t, pipelinetest.FluxUp, components)
	run(t, s, false, "").WroteNothing()
	run(t, s, false, "2.9.5").Refused(report.Refused, "in git: 2.9.4", "--migrate")
}

func TestAMigrationOfAnEmptyClusterIsOneCommit(t *testing.T) {
	s := bootstrapped(t, pipelinetest.FluxInGit, components)
	moved := run(t, s, true, "").Wrote(migration...)
	pipelinetest.Contains(t, moved.Files[dir+"flux-instance.yaml"], "version: 2.9.4")
	pipelinetest.Contains(t, moved.Files[dir+"additions.yaml"], "{name: by-hand, namespace: flux-system} # ours")
	run(t, s, true, "").WroteNothing()
}

func TestWhatLeavesGitIsKeptFromPruningBeforeThePush(t *testing.T) {
	s := bootstrapped(t, pipelinetest.FluxUp, components)
	s.DryRun = true // The takeover waits for the operator.
	marks := []string{"update Namespace flux-system", "update Deployment flux-system/source-controller", "update GitRepository flux-system/flux-system", "update Kustomization flux-system/flux-system"}
	run(t, s, true, "").Wrote(append(marks, migration...)...).Said("prune: disabled")
}

func TestFilesThatNameNoVersionAreNotMigrated(t *testing.T) {
	nameless := strings.NewReplacer("# Flux Version: v2.9.4\n", "", ", app.kubernetes.io/version: v2.9.4", "").Replace(components)
	run(t, bootstrapped(t, pipelinetest.FluxInGit, nameless), true, "").Refused(report.Refused, "do not say which Flux", "flux install --export")
}
