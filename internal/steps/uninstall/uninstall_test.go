package uninstall

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// installed has Flux, an object that waits for it, and things that only look like Flux's.
const installed = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: flux-operator, namespace: flux-system}
spec: {template: {spec: {containers: [{image: "ghcr.io/controlplaneio-fluxcd/flux-operator:v0.59.0", env: [{name: RUNTIME_NAMESPACE}]}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: source-controller, namespace: flux-system}
spec: {template: {spec: {containers: [{image: "ghcr.io/fluxcd/source-controller:v1.9.5", env: [{name: RUNTIME_NAMESPACE}]}]}}}
---
{apiVersion: v1, kind: Service, metadata: {name: source-controller, namespace: flux-system, labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/instance: flux-system}}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: flux-web, namespace: flux-system}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: flux-system, finalizers: [finalizers.fluxcd.io]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: sops-age, namespace: flux-system}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {app.kubernetes.io/part-of: flux}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: helm-controller, namespace: kube-system}
spec: {template: {spec: {containers: [{image: "rancher/helm-controller:v0.16"}]}}}
`

var (
	fluxs = []report.Ref{
		{Kind: "Deployment", Namespace: "flux-system", Name: "flux-operator"},
		{Kind: "Deployment", Namespace: "flux-system", Name: "source-controller"},
		{Kind: "Ingress", Namespace: "flux-system", Name: "flux-web"},
		{Kind: "Release", Namespace: "flux-system", Name: "flux-operator"},
		{Kind: "Kustomization", Namespace: "flux-system", Name: "apps"},
		{Kind: flux.CRD, Name: "kustomizations." + flux.KustomizeGroup},
		{Kind: "Service", Namespace: "flux-system", Name: "source-controller"},
	}
	others = []report.Ref{
		{Kind: "Namespace", Name: "flux-system"},
		report.SecretRef("flux-system", "sops-age"),
		report.SecretRef("flux-system", "sh.helm.release.v1.app.v1"),
		{Kind: "Service", Namespace: "shop", Name: "web"},
		{Kind: "Deployment", Namespace: "kube-system", Name: "helm-controller"},
	}
)

func start(t *testing.T) *pipelinetest.Scene {
	s := pipelinetest.World{Objects: pipelinetest.CRD(flux.KustomizeAPI, flux.Kustomization) + "---" + installed}.Start(t)
	s.Repository.URL = ""
	s.PutRelease(pipelinetest.Release{Namespace: "flux-system", Name: "app", Chart: "app", Version: "1.0.0"})
	s.PutRelease(pipelinetest.Release{
		Namespace: "flux-system", Name: flux.Operator, Chart: flux.Operator, Version: "0.59.0",
		Manifest: "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: flux-web}\n",
	})
	return s
}

func onlyFluxIsGone(t *testing.T, s *pipelinetest.Scene) {
	t.Helper()
	for _, ref := range slices.Concat(fluxs, others, []report.Ref{report.SecretRef("flux-system", "sh.helm.release.v1.flux-operator.v1")}) {
		if stays := s.Cluster.Get(ref.Kind, ref.Namespace, ref.Name) != nil; stays != slices.Contains(others, ref) {
			t.Errorf("%s stays: %t", ref, stays)
		}
	}
	s.Run(Step{}).WroteNothing()
}

func TestTheControllersGoFirstAndOnlyFluxGoes(t *testing.T) {
	s := start(t)
	var deletions []string
	for _, ref := range fluxs {
		deletions = append(deletions, "delete "+ref.String())
	}
	s.DryRun = true
	s.Run(Step{}).Wrote(deletions...).Untouched()
	s.DryRun = false
	s.Run(Step{}).Wrote(deletions...)
	onlyFluxIsGone(t, s)
}

func TestARunThatIsCutShortAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	s := start(t)
	var allowed atomic.Int32
	s.Cluster.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/leases") && allowed.Add(-1) < 0 {
				http.Error(w, "cut short", http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	// The Kustomization goes with its CRD, and takes one write for its finalizer.
	for range len(fluxs) - 1 {
		allowed.Store(1)
		s.Run(Step{}).Failed(report.Failed)
	}
	allowed.Store(1)
	s.Run(Step{}).Succeeded()
	onlyFluxIsGone(t, s)
}
