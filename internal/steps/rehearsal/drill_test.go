package rehearsal

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
)

// lostCluster is a repository whose cluster is lost, and an empty cluster that could rehearse it.
func lostCluster(t *testing.T, inCluster string) *pipelinetest.Scene {
	key := pipelinetest.NewKey(t)
	s := pipelinetest.World{Flux: pipelinetest.FluxInGit, Keys: key, Objects: inCluster, Files: map[string]string{
		"clusters/home/env.yaml": pipelinetest.Encrypt(t, key, pipelinetest.Secret("flux-system", "env", map[string]string{"token": realValue})),
		"clusters/home/apps.yaml": release("remote", "kubeConfig: {secretRef: {name: env}}") +
			strings.Replace(release("netbird-operator", ""), "name: app", "name: netbird", 1) +
			manifest(flux.SourceAPI, flux.OCIRepository, "netbird", "spec: {url: 'oci://registry.example.com/charts/netbird-operator'}"),
	}}.Start(t)
	s.Cluster.SetVersion("v1.36.1")
	return s
}

func drill(t *testing.T, s *pipelinetest.Scene, options Options) *pipelinetest.Outcome {
	t.Helper()
	s.Rehearses, s.Wait, options.KeyIsNamed = true, pipeline.WaitTree, true
	d, err := New(options, s.Options, false)
	if err != nil {
		t.Fatal(err)
	}
	return s.Run(d.Around(&wait.Outcome{})...)
}

func TestOptionsThatNoRehearsalTakes(t *testing.T) {
	_, err := New(Options{Ref: "a..b", Include: []string{"shop"}}, pipeline.Options{Update: true, Wait: pipeline.WaitNone}, false)
	if report.CodeOf(err) != report.Usage {
		t.Fatalf("got %v", err)
	}
	pipelinetest.Contains(t, err.Error(), "does not name an object", "makes none", "whole tree", "not a name that git allows")
}

func TestARehearsalRefuses(t *testing.T) {
	for want, test := range map[string]struct {
		inCluster string
		arrange   func(*testing.T, *pipelinetest.Scene)
		include   string
	}{
		"no recovery to rehearse":  {arrange: func(_ *testing.T, s *pipelinetest.Scene) { s.Repository.Path = "clusters/other" }},
		"does not open":            {arrange: func(t *testing.T, s *pipelinetest.Scene) { s.Keys.Key = pipelinetest.NewKey(t) }},
		"Kubernetes 1.36 or newer": {arrange: func(_ *testing.T, s *pipelinetest.Scene) { s.Cluster.SetVersion("v1.35.2+k3s1") }},

		"runs Flux for real, or once did": {inCluster: pipelinetest.CRD(flux.KustomizeAPI, flux.Kustomization)},
		"Secret default/by-hand":          {inCluster: pipelinetest.Secret("default", "by-hand", map[string]string{"a": "b"})},

		"applies to another cluster":                         {include: "HelmRelease/flux-system/remote"},
		"cannot release the Secret flux-system/flux-system":  {include: "Secret/flux-system/flux-system"},
		"cannot release the Secret flux-system/sops-age":     {include: "Secret/flux-system/sops-age"},
		"cannot release the Secret flux-system/netbird-mgmt": {include: "Secret/flux-system/netbird-mgmt-api-key"},
	} {
		t.Run(want, func(t *testing.T) {
			s := lostCluster(t, test.inCluster)
			if test.arrange != nil {
				test.arrange(t, s)
			}
			drill(t, s, Options{Include: []string{test.include}}).Refused(report.Refused, want).NeverSaid(realValue)
		})
	}
}

func TestASecretThatWasMadeForTheRehearsalIsNoObstacle(t *testing.T) {
	s := lostCluster(t, "{apiVersion: v1, kind: Secret, metadata: {name: by-hand, namespace: default, annotations: {"+strings.Replace(StandIn, "=", ": ", 1)+"}}}")
	s.DryRun = true
	pipelinetest.Contains(t, strings.Join(drill(t, s, Options{}).Succeeded().Untouched().Writes(), "\n"), "create MutatingAdmissionPolicy")
}
