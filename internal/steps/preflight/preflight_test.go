package preflight

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
)

var (
	wiped = pipelinetest.World{Flux: pipelinetest.FluxInGit}
	up    = pipelinetest.World{Flux: pipelinetest.FluxUp}
)

func only(step pipeline.Step) func(*pipelinetest.Scene) []pipeline.Step {
	return func(*pipelinetest.Scene) []pipeline.Step { return []pipeline.Step{step} }
}

func TestSameTarget(t *testing.T) {
	const ownRoot = `
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet, namespace: flux-system}, spec: {url: "$URL", ref: {branch: main}}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: fleet, namespace: flux-system}, spec: {path: ./pi, sourceRef: {kind: GitRepository, name: fleet}}}`
	pipelinetest.Cases{
		"an empty cluster":     {World: wiped},
		"the one that follows": {World: up},
		"another path": {
			World: up, Given: func(_ *testing.T, s *pipelinetest.Scene) { s.Repository.Path = `clusters\lab` },
			Refusal: []string{"context test already follows something else", "path clusters/home", "path clusters/lab", "pilotlight down"},
		},
		"another branch": {
			World: up, Given: func(t *testing.T, s *pipelinetest.Scene) {
				s.Repo.Git(t, "branch", "trial")
				s.Repository.Branch = "trial"
			},
			Refusal: []string{"branch main", "branch trial"},
		},
		"another repository": {
			World: up, Given: func(t *testing.T, s *pipelinetest.Scene) { s.Repository.URL = s.Git.NewRepo(t, "home/other").URL },
			Refusal: []string{"home/fleet.git", "home/other.git"},
		},
		"the name in another case": {
			World: up, Given: func(_ *testing.T, s *pipelinetest.Scene) {
				s.Repository.URL = strings.Replace(s.Repo.URL, "home/fleet", "Home/Fleet", 1)
			},
		},
		"the name in another case, at a host that keeps the two apart": {
			World: up, Given: func(t *testing.T, s *pipelinetest.Scene) {
				twin := s.Git.NewRepo(t, "HOME/FLEET")
				twin.Commit(t, "Start", map[string]string{"README.md": "Another fleet.\n"})
				s.Repository.URL = twin.URL
			},
			Refusal: []string{"keeps apart", "spell --url as the cluster does"},
		},
		"a root of the user's own":               {World: pipelinetest.World{Objects: ownRoot, Files: map[string]string{"pi/README.md": "Our Pi.\n"}}},
		"a root of the user's own, another path": {World: pipelinetest.World{Objects: ownRoot, Path: "other"}, Refusal: []string{"path pi", "path other"}},
	}.Check(t, only(SameTarget()))
}

func TestFluxIsUp(t *testing.T) {
	stopped := up
	stopped.Objects = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: kustomize-controller, namespace: flux-system}, spec: {replicas: 0}}"
	pipelinetest.Cases{
		"it is":                {World: up},
		"git defines none":     {Refusal: []string{"defines no Flux at clusters/home", "pilotlight up"}},
		"the cluster is empty": {World: wiped, Refusal: []string{"Flux does not run", "pilotlight up"}},
		"it has been stopped":  {World: stopped, Refusal: []string{"Flux does not run"}},
	}.Check(t, only(FluxIsUp()))
}

func TestClusterIsFit(t *testing.T) {
	node := func(fields string) pipelinetest.World {
		return pipelinetest.World{Flux: pipelinetest.FluxInGit, Objects: "{apiVersion: v1, kind: Node, metadata: {name: pi}, " + fields + "}"}
	}
	tainted := node("spec: {taints: [{key: dedicated, effect: NoSchedule}]}")
	pipelinetest.Cases{
		"a healthy node":           {World: wiped},
		"a 32-bit node":            {World: node("status: {nodeInfo: {architecture: arm}}"), Refusal: []string{"every node is 32-bit", "node-architecture"}},
		"a node that has to start": {World: node(`status: {conditions: [{type: Ready, status: "False"}]}`), Says: []string{"warning", "node pi is not Ready"}},
		"a taint that Flux does not tolerate": {
			World: tainted, Given: func(_ *testing.T, s *pipelinetest.Scene) { s.Wait = pipeline.WaitTree }, Refusal: []string{"dedicated", "node-taints"},
		},
		"the same taint, if nobody waits": {World: tainted, Says: []string{"warning", "dedicated"}},
		"a user who is no administrator": {
			World: wiped, Given: func(_ *testing.T, s *pipelinetest.Scene) {
				s.Cluster.Intercept(func(next http.Handler) http.Handler {
					return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						if strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews") {
							kubeapi.Answer(w, map[string]any{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview"}, nil)
							return
						}
						next.ServeHTTP(w, r)
					})
				})
			},
			Refusal: []string{"not a cluster administrator"},
		},
	}.Check(t, only(ClusterIsFit()))
}
