//go:build lab

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

// TestRepairAndDown is a cluster's bad days, from a first run that is killed to its end.
func TestRepairAndDown(t *testing.T) {
	w := start(t)
	empty := w.inventory()
	w.Repo.Commit(t, "Start", files{"clusters/home/apps.yaml": syncYAML("flux-system", "apps", "apps"), "apps/blog.yaml": workloadYAML("blog")})

	w.step("while one run writes, another is refused", func(w world) {
		var once sync.Once
		holding, release := make(chan struct{}), make(chan struct{})
		defer close(release)
		// The first run hangs in its install, with the Lease held and the release pending.
		kubeconfig := w.Proxy(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
				if isWrite(request) && strings.Contains(request.URL.Path, "/deployments") {
					once.Do(func() { close(holding) })
					<-release
					return
				}
				next.ServeHTTP(response, request)
			})
		})
		first := w.up("--kubeconfig", kubeconfig).Env(w.netBirdKey()).Start()
		select {
		case <-holding:
		case <-first.Done():
			w.t.Fatal(first.Wait())
		}
		w.contains(w.up().Expect(3).Stderr, "another pilotlight command", "hint:")
		w.equal("instances", w.Kubectl("get", "fluxinstances", "-A", "-o", "name"), "")

		first.Kill()
		w.Kubectl("patch", "-n", "kube-system", "lease/pilotlight", "--type=merge", "-p", `{"spec":{"leaseDurationSeconds":1}}`) // That saves a wait.
	})

	w.step("the next run finishes the job, although the API server stumbles and restarts", func(w world) {
		var requests atomic.Int64
		var once sync.Once
		installing := make(chan struct{})
		kubeconfig := w.Proxy(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
				if request.Method != http.MethodGet && strings.Contains(request.URL.Path, "customresourcedefinitions") {
					once.Do(func() { close(installing) })
				}
				if n := requests.Add(1); n%5 == 0 {
					response.WriteHeader([]int{429, 500, 503}[n%3])
					return
				}
				next.ServeHTTP(response, request)
			})
		})
		running := w.up("--kubeconfig", kubeconfig).Env(w.netBirdKey()).Start()
		select {
		case <-installing:
			w.RestartAPIServer()
		case <-running.Done():
		}
		if result := running.Wait(); result.Code != 0 || !strings.Contains(result.Stderr, "cut short") {
			w.t.Fatal(result)
		}
		w.equal("the Lease and the commits", []any{w.get("kube-system", "lease/pilotlight", ".metadata.name"), len(w.Repo.Log(w.t))}, []any{"", 2})
	})
	workloads := w.uids("blog")
	// repair breaks something, and has one run mend it for good.
	repair := func(name string, damage func(world), wanted ...string) {
		w.step(name, func(w world) {
			damage(w)
			commits := len(w.Repo.Log(w.t))
			w.contains(w.recoverCommand().Expect(0).Stdout, wanted...)
			w.equal("workloads and commits", []any{w.uids("blog"), len(w.Repo.Log(w.t))}, []any{workloads, commits})
			w.untouched(w.recoverCommand(), 0)
		})
	}

	repair("deleted Secrets, and a revision of the operator's release left pending", func(w world) {
		w.Kubectl("delete", "-n", "flux-system", "secret/flux-system", "secret/sops-age")
		w.Kubectl("delete", "-n", "netbird", "secret/netbird-mgmt-api-key")
		w.abandonRevision("pending-upgrade")
	}, "create Secret flux-system/flux-system", "create Secret flux-system/sops-age", "create Secret netbird/netbird-mgmt-api-key", "update HelmRelease flux-system/flux-operator")
	w.lacks(w.Kubectl("get", "secrets", "-n", "flux-system", "-l", "owner=helm", "-o", "jsonpath={..labels.status}"), "pending")

	repair("a failed revision, and an operator that was stopped", func(w world) {
		w.abandonRevision("failed")
		w.Kubectl("scale", "-n", "flux-system", "deployment/flux-operator", "--replicas=0")
	}, "update HelmRelease flux-system/flux-operator", "update Deployment flux-system/flux-operator")
	w.equal("the operator's replicas", w.get("flux-system", "deployment/flux-operator", ".status.readyReplicas"), "1")

	repair("a deleted operator, controller and CRD", func(w world) {
		w.Kubectl("delete", "-n", "flux-system", "deployment/flux-operator", "deployment/helm-controller", "crd/buckets.source.toolkit.fluxcd.io")
	}, "create Deployment flux-system/flux-operator", "update FluxInstance flux-system/flux")
	w.Kubectl("get", "-n", "flux-system", "deployment/helm-controller", "crd/buckets.source.toolkit.fluxcd.io")

	repair("a deleted CRD of the instance, which takes Flux with it", func(w world) {
		w.Kubectl("delete", "crd/fluxinstances.fluxcd.controlplane.io", "--wait=false")
	}, "create CustomResourceDefinition fluxinstances.fluxcd.controlplane.io", "create FluxInstance flux-system/flux")

	repair("a flux-system that hangs in Terminating", func(w world) {
		w.Kubectl("delete", "deployments", "--all", "-n", "flux-system", "--cascade=foreground")
		w.Kubectl("delete", "namespace/flux-system", "--wait=false")
	}, "delete Namespace flux-system", "create Namespace flux-system")

	repair("a token that was revoked", func(w world) {
		w.Kubectl("patch", "-n", "flux-system", "secret/flux-system", "-p", fmt.Sprintf(`{"stringData":{"password":%q}}`, w.Git.NewToken(gitserver.None)))
		w.Repo.Commit(w.t, "Add a namespace", files{"apps/wiki.yaml": namespaceYAML("wiki")})
	}, "update Secret flux-system/flux-system")
	w.Kubectl("get", "namespace/wiki")

	takeDown(w, empty)
}

// abandonRevision leaves what a helm command that was killed or that failed
// leaves: one more revision of the operator's release, with that status.
func (w world) abandonRevision(status string) {
	w.t.Helper()
	revisions := strings.Fields(w.Kubectl("get", "secrets", "-n", "flux-system", "-l", "owner=helm,name=flux-operator,status=deployed", "-o", "jsonpath={..labels.version}"))
	last, _ := strconv.Atoi(revisions[0])
	const name = "sh.helm.release.v1.flux-operator.v%d"
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(w.secret("flux-system", fmt.Sprintf(name, last))["release"])))
	if err != nil {
		w.t.Fatal(err)
	}
	release, err := io.ReadAll(packed)
	if err != nil {
		w.t.Fatal(err)
	}
	release = bytes.Replace(release, []byte(`"status":"deployed"`), []byte(`"status":"`+status+`"`), 1)
	release = bytes.Replace(release, fmt.Appendf(nil, `"version":%d,`, last), fmt.Appendf(nil, `"version":%d,`, last+1), 1)
	w.Apply(secretYAML("flux-system", fmt.Sprintf(name, last+1), "release", base64.StdEncoding.EncodeToString(release)) + "type: helm.sh/release.v1\n")
	w.Kubectl("label", "secret", "-n", "flux-system", fmt.Sprintf(name, last+1), "owner=helm", "name=flux-operator", "status="+status, "version="+strconv.Itoa(last+1))
}

// isWrite reports whether a request to the API server or the git host changes anything.
func isWrite(request *http.Request) bool {
	return request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") && !strings.HasSuffix(request.URL.Path, "/git-upload-pack")
}
