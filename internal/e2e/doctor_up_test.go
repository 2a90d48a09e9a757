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

// TestUpOnATroubledPi has `up` meet what `doctor` finds, where it must not refuse.
func TestUpOnATroubledPi(t *testing.T) {
	w := start(t)
	w.addNode("armv7", "arm")
	const operatorPod = "app.kubernetes.io/name=flux-operator"
	up := func(w world, args ...string) *lab.Command {
		return w.up(append(args, "--url", w.Repo.SSHURL, "--private-key-file", w.Getenv("LAB_GIT_SSH_KEY_FILE"),
			"--known-hosts-file", w.Getenv("LAB_GIT_KNOWN_HOSTS_FILE"))...).Unset(gitTokenVariable, "PILOTLIGHT_CA_FILE")
	}

	w.step("a webhook that blocks pods is the cause that a first run ends with", func(w world) {
		w.Apply(deadWebhook("", "pods"))
		w.contains(up(w, "--timeout=1h").Expect(4).Stderr, "is kept on the 64-bit", "pods.gate.example.com does not answer", "narrow it")
		w.untouched(w.Command("pilotlight", "status"), 4, "pods.gate.example.com does not answer", "narrow it")
		w.untouched(w.Command("pilotlight", "doctor"), 3, "pods.gate.example.com", "narrow it")
		w.Kubectl("delete", "validatingwebhookconfiguration", "gate")
		w.Kubectl("-n", "flux-system", "delete", "replicaset", "-l", operatorPod) // It would retry after a long pause.
		up(w).Expect(0)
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
		w.untouched(up(w), 0, "warning: no node would take a new pod")
		before := len(w.Requests("pilotlight"))
		up(w, "--dry-run").Expect(0)
		lists := 0
		for _, request := range w.Requests("pilotlight")[before:] {
			if request.Object.Resource == "nodes" {
				lists++
			}
		}
		w.equal("requests for nodes", lists, 1)
		w.Kubectl("uncordon", "lab")
	})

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
			w.Eventually("status to say so", func() error {
				return w.says(w.Pilotlight("status"), 4, "GitRepository flux-system/flux-system", fault.message, fault.hint)
			})
			w.Eventually("up to say so when its time is over", func() error {
				return w.says(up(w, "--timeout=8s").Run(), 4, "error: GitRepository flux-system/flux-system is not ready", fault.message, fault.hint)
			})
		}
		patchSource(`{"proxySecretRef":null}`)
		up(w).Expect(0)
	})
}

// TestSlowCard has a Pi's own delays only with SOAK=1.
func TestSlowCard(t *testing.T) {
	w := start(t)
	write, outage := 200*time.Millisecond, 2*time.Second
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
	running := w.up("--timeout=9m", "--kubeconfig", kubeconfig).Start()
	select {
	case <-installing:
		w.StopAPIServer()
		time.Sleep(outage)
		w.StartAPIServer()
	case <-running.Done():
	}
	w.succeeds(w.says(running.Wait(), 0, "the API server is busy or away"))
	w.untouched(w.up(), 0)
}
