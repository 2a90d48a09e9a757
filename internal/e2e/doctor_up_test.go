//go:build lab

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// upOverSSH prepares `up` with the repository's SSH address and key, and no token.
func (w world) upOverSSH(args ...string) *lab.Command {
	return w.up(append(args, "--url", w.Repo.SSHURL, "--private-key-file", w.Getenv("LAB_GIT_SSH_KEY_FILE"),
		"--known-hosts-file", w.Getenv("LAB_GIT_KNOWN_HOSTS_FILE"))...).Unset("PILOTLIGHT_GIT_TOKEN", "PILOTLIGHT_CA_FILE")
}

// TestUpOnATroubledPi has doctor, up and status meet one fault after another, and name it.
func TestUpOnATroubledPi(t *testing.T) {
	w := start(t)
	const operatorPod = "app.kubernetes.io/name=flux-operator"

	examineEmptyCluster(w)
	w.step("status says that there is no Flux", func(w world) {
		w.untouched(w.Command("pilotlight", "status"), 4, "there is no Flux in this cluster")
		w.untouched(w.Command("pilotlight", "status", "-o", "json"), 4, `"objects": []`, `"causes": []`, `"ready": false`)
	})

	w.step("a first run outlasts a slow card and an outage", func(w world) {
		w.addNode("armv7", "arm")
		w.Apply(deadWebhook("", "pods"))
		values := w.file("values.yaml", `instance: {kustomize: {patches: [{target: {kind: Deployment}, patch: "- {op: remove, path: /spec/nothing}"}]}}`)
		w.succeeds(w.says(w.upOnASlowCard("--wait=none", "--instance-values", values), 0, "is kept on the 64-bit", "the API server is busy or away"))
	})

	w.step("a webhook blocks the operator's pod", func(w world) {
		w.statusNames("pods.gate.example.com does not answer", "narrow it")
		w.untouched(w.Command("pilotlight", "doctor"), 3, "pods.gate.example.com", "narrow it")
		w.Kubectl("delete", "validatingwebhookconfiguration", "gate")
		w.Kubectl("-n", "flux-system", "delete", "replicaset", "-l", operatorPod) // It would retry after a long pause.
	})

	w.step("a patch stalls the instance, until git drops it", func(w world) {
		w.contains(w.upOverSSH("--timeout=1h").Expect(4).Stderr, "error: FluxInstance flux-system/flux is not ready: build failed", "/spec/nothing")
		mended := strings.Replace(w.Repo.Read(w.t, instanceFile), "{op: remove, path: /spec/nothing}", "{op: add, path: /spec/revisionHistoryLimit, value: 2}", 1)
		w.Repo.Commit(w.t, "Mend the patch", files{instanceFile: mended})
		w.upOverSSH().Expect(0)
	})

	w.step("the operator is off the 32-bit node, and the hand-over has restarted nothing", func(w world) {
		nodesOf := func(selector string) string {
			return w.Kubectl("-n", "flux-system", "get", "pods", "-l", selector, "-o", "jsonpath={..nodeName}")
		}
		w.equal("nodes", []string{nodesOf(operatorPod), nodesOf("app=source-controller")}, []string{"lab", "armv7"})
		committed := w.get("flux-system", "helmrelease/flux-operator", ".spec.values.affinity")
		w.contains(committed, "kubernetes.io/arch")
		w.equal("affinity", w.get("flux-system", "deployment/flux-operator", ".spec.template.spec.affinity"), committed)
		w.equal("release that Flux made", w.get("flux-system", "helmrelease/flux-operator", ".status.history[0].version"), "2")
		w.equal("revisions", w.get("flux-system", "deployment/flux-operator", `.metadata.annotations.deployment\.kubernetes\.io/revision`), "1")
	})

	w.step("a cordon does not stop a cluster that runs, and the checks list the nodes once", func(w world) {
		w.Kubectl("cordon", "lab")
		w.untouched(w.upOverSSH(), 0, "warning: no node would take a new pod")
		before := len(w.Requests("pilotlight"))
		w.upOverSSH("--dry-run").Expect(0)
		lists := 0
		for _, request := range w.Requests("pilotlight")[before:] {
			if request.Object.Resource == "nodes" {
				lists++
			}
		}
		w.equal("requests for nodes", lists, 1)
		w.Kubectl("uncordon", "lab")
	})

	nameRootCauses(w)

	w.step("pods that cannot reach the git host", func(w world) {
		closed, err := net.Listen("tcp", "127.0.0.1:0")
		w.succeeds(err)
		w.succeeds(closed.Close())
		patchSource := func(spec string) {
			w.Kubectl("-n", "flux-system", "patch", "gitrepository", "flux-system", "--type=merge", "--field-manager=test", "-p", `{"spec":`+spec+`}`)
		}
		// Only Flux takes the detour. A name with an empty label fails before any DNS server is asked.
		for i, fault := range []struct{ proxy, message, hint string }{
			{"proxy..example.com:1080", "no such host", "the cluster's DNS"},
			{closed.Addr().String(), "connection refused", "https:// address in place of ssh"},
		} {
			name := fmt.Sprint("detour-", i)
			w.Apply(secretYAML("flux-system", name, "address", "socks5://"+fault.proxy))
			patchSource(`{"proxySecretRef":{"name":"` + name + `"}}`)
			w.statusNames("GitRepository flux-system/flux-system", fault.message, fault.hint)
		}
		w.Eventually("up to say so when its time is over", func() error {
			return w.says(w.upOverSSH("--timeout=8s").Run(), 4, "error: GitRepository flux-system/flux-system is not ready", "connection refused", "in place of ssh")
		})
		patchSource(`{"proxySecretRef":null}`)
		w.upOverSSH().Expect(0)
	})
}

// upOnASlowCard delays each write, and stops the API server midway. It has a
// Pi's own delays only with SOAK=1.
func (w world) upOnASlowCard(args ...string) lab.Result {
	write, outage := 50*time.Millisecond, time.Second
	if os.Getenv("SOAK") == "1" {
		write, outage = 10*time.Second, 30*time.Second
	}
	installing := make(chan struct{})
	reached := sync.OnceFunc(func() { close(installing) })
	kubeconfig := w.Proxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			if request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") {
				if strings.Contains(request.URL.Path, "customresourcedefinitions") {
					reached()
				}
				time.Sleep(write)
			}
			next.ServeHTTP(response, request)
		})
	})
	running := w.upOverSSH(append(args, "--timeout=9m", "--kubeconfig", kubeconfig)...).Start()
	select {
	case <-installing:
		w.StopAPIServer()
		time.Sleep(outage)
		w.StartAPIServer()
	case <-running.Done():
	}
	return running.Wait()
}
