//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// clinic is a world that remembers which rules it has seen fail and pass.
type clinic struct {
	world
	failed, passed map[string]bool
}

func (c clinic) step(name string, part func(c clinic)) {
	c.t.Helper()
	c.world.step(name, func(w world) { part(clinic{w, c.failed, c.passed}) })
}

// examine runs `doctor` until a rule's gravest finding has a severity and the
// wanted words, since controllers take a moment. "" asks for a pass.
func (c clinic) examine(args []string, rule string, severity report.Severity, wanted ...string) {
	c.t.Helper()
	c.Eventually(fmt.Sprintf("%s to give %q", rule, severity), func() error {
		result := c.Pilotlight(append([]string{"doctor", "-o", "json"}, args...)...)
		var diagnosis bootstrap.Diagnosis
		if err := json.Unmarshal([]byte(result.Stdout), &diagnosis); err != nil {
			c.t.Fatalf("%v in %s", err, result)
		}
		code := 0
		if diagnosis.Count(report.SeverityError) > 0 {
			code = 3
		}
		if rule == "kubeconfig" && severity != "" {
			code = 2
		}
		var gravest report.Severity
		var text string
		for _, finding := range slices.Backward(diagnosis.Findings) {
			if finding.Fix == "" || strings.Contains(finding.Message+finding.Fix, "%!") {
				c.t.Fatalf("badly worded: %+v", finding)
			}
			if finding.Rule == rule {
				gravest, text = finding.Severity, text+finding.Message+"\n"+finding.Fix+"\n"
			}
		}
		lacking := slices.ContainsFunc(wanted, func(word string) bool { return !strings.Contains(text, word) })
		if gravest != severity || lacking || result.Code != code || slices.Contains(diagnosis.Passed, rule) != (severity == "") {
			return fmt.Errorf("want %q in %s", wanted, result)
		}
		return nil
	})
	c.passed[rule] = c.passed[rule] || severity == ""
	c.failed[rule] = c.failed[rule] || severity == report.SeverityError || severity == report.SeverityWarning
}

func (c clinic) finds(rule string, severity report.Severity, wanted ...string) {
	c.t.Helper()
	c.examine(nil, rule, severity, wanted...)
}

func (c clinic) passes(rule string) {
	c.t.Helper()
	c.examine(nil, rule, "")
}

func via(kubeconfig string) []string { return []string{"--kubeconfig", kubeconfig} }

func TestDoctor(t *testing.T) {
	c := clinic{start(t), map[string]bool{}, map[string]bool{}}
	const fatal, warning, note = report.SeverityError, report.SeverityWarning, report.SeverityNote
	month := 30 * 24 * time.Hour

	c.step("CoreDNS", func(c clinic) {
		c.finds("cluster-dns", warning, "no CoreDNS")
		c.Kubectl("-n", "kube-system", "create", "deployment", "coredns", "--image=registry.example.com/coredns:missing")
		c.finds("cluster-dns", fatal, "no ready pod", "logs deployment/coredns")
		c.Kubectl("-n", "kube-system", "set", "image", "deployment/coredns", "*=registry.example.com/coredns:1")
		c.passes("cluster-dns")
	})
	c.step("a healthy cluster has no finding", func(c clinic) {
		c.untouched(c.Command("pilotlight", "doctor"), 0, "Examined the cluster of context lab", "0 errors, 0 warnings, 0 notes")
		var diagnosis bootstrap.Diagnosis
		c.succeeds(json.Unmarshal([]byte(c.Command("pilotlight", "doctor", "-o", "json").Expect(0).Stdout), &diagnosis))
		c.equal("rules that passed", diagnosis.Passed, doctor.NetworkRules())
		for _, rule := range diagnosis.Passed {
			c.passed[rule] = true
		}
	})
	c.step("kubeconfig and first contact", func(c clinic) {
		c.examine([]string{"--context", "pi"}, "kubeconfig", fatal, "contexts: lab")
		early := c.front(time.Now().Add(month), time.Now().Add(12*month), "127.0.0.1")
		c.examine(via(early.kubeconfig), "api-server", fatal, "not yet valid", "valid from: ", "time here: ", "time sync")
		c.lacks(c.untouched(c.up(via(early.kubeconfig)...), 3, "valid from: ", "time here: ", "time sync").Stderr, "insecure", "skip")

		misnamed := c.front(time.Now().Add(-month), time.Now().Add(month), "192.0.2.7")
		gone := c.front(time.Now().Add(-month), time.Now().Add(month), "127.0.0.1")
		gone.Close()
		c.examine(via(misnamed.kubeconfig), "api-server", fatal, "does not name 127.0.0.1", "192.0.2.7", "tls-san")
		c.examine(via(gone.kubeconfig), "api-server", fatal, "connection refused")
		for _, command := range [][]string{{"up"}, {"status"}, {"down", "--yes"}, {"add", "cert-manager"}, {"secrets", "export-key", c.t.TempDir() + "/keys.txt"}} {
			c.untouched(c.Command("pilotlight", append(command, via(misnamed.kubeconfig)...)...), 3, "does not name 127.0.0.1", "tls-san")
			c.untouched(c.Command("pilotlight", append(command, via(gone.kubeconfig)...)...), 1, "this machine")
		}
	})
	c.step("the git host", func(c clinic) {
		early := c.front(time.Now().Add(month), time.Now().Add(12*month), "127.0.0.1")
		repository := []string{"--url", early.URL + "/home/fleet.git", "--ca-file", early.caFile}
		c.examine(repository, "git-host", fatal, "time here: ", "valid from: ", "time sync")
		c.lacks(c.untouched(c.up(repository...), 3, "time here: ", "valid from: ", "time sync").Stderr, "insecure", "skip")
		c.examine([]string{"--url", c.Repo.SSHURL}, "git-host", "")
	})
	c.step("certificates and clocks", func(c clinic) {
		c.examine(via(c.front(time.Now().Add(-12*month), time.Now().Add(month/2), "127.0.0.1").kubeconfig), "certificate-expiry", warning, "of the API server expires", "restart k3s")
		c.examine(via(c.front(time.Now().Add(-12*month), time.Now().Add(2*month), "127.0.0.1").kubeconfig), "certificate-expiry", "")
		behind := c.Proxy(clockOffBy(-month))
		c.examine(via(behind), "clock", fatal, time.Now().Add(-month).UTC().Format("2006-"), "time sync")
		c.examine(via(c.Proxy(clockOffBy(10*time.Minute))), "clock", warning)
		c.untouched(c.up("--dry-run", "--kubeconfig", behind), 0, "warning: the clocks disagree")
	})
	c.step("versions", func(c clinic) {
		old := via(c.Proxy(lab.ReportVersion("v1.31.4+k3s1")))
		c.examine(old, "kubernetes-version", fatal, "needs Kubernetes 1.33", "1.31.4")
		c.examine(append(old, "--flux-version=2.6.x"), "kubernetes-version", "")
	})
	c.step("permissions", func(c clinic) {
		visitor := via(c.Proxy(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.Header.Set("Impersonate-User", "visitor")
				next.ServeHTTP(w, r)
			})
		}))
		c.examine(visitor, "permissions", fatal, "not a cluster administrator")
		c.examine(visitor, "node-ready", note, "not checked")
	})
	c.step("readiness and pressure", func(c clinic) {
		c.setNodeStatus(`{"conditions":[{"type":"Ready","status":"False","message":"container runtime is down"},{"type":"DiskPressure","status":"True"}]}`)
		c.Kubectl("taint", "node", "lab", "node.kubernetes.io/not-ready:NoSchedule")
		c.finds("node-ready", fatal, "node lab", "container runtime is down")
		c.finds("node-pressure", fatal, "disk space")
		c.passes("node-taints")
		c.untouched(c.up("--dry-run"), 0, "warning: node lab is not Ready", "warning: node lab is short of disk space")
		c.addNode("spare", "arm64")
		c.finds("node-ready", warning)
		c.finds("node-pressure", warning)
		c.Kubectl("delete", "node", "spare")
		c.Kubectl("taint", "node", "lab", "node.kubernetes.io/not-ready-")
		c.setNodeStatus(`{"conditions":[{"type":"Ready","status":"True"},{"type":"DiskPressure","status":"False"}]}`)
		c.passes("node-pressure")
	})
	c.step("memory", func(c clinic) {
		c.setNodeStatus(`{"capacity":{"memory":"906Mi"},"allocatable":{"memory":"906Mi"}}`)
		c.finds("node-memory", warning, "906 MiB")
		c.Kubectl("run", "hog", "--image=registry.example.com/hog:1", "--override-type=strategic",
			`--overrides={"spec":{"containers":[{"name":"hog","resources":{"requests":{"memory":"700Mi"}}}]}}`)
		c.finds("node-memory", fatal, "request 320 MiB", "leave 206 MiB")
		c.setNodeStatus(`{"capacity":{"memory":"1845Mi"},"allocatable":{"memory":"1845Mi"}}`)
		c.passes("node-memory")
	})
	c.step("taints", func(c clinic) {
		c.Kubectl("cordon", "lab")
		c.finds("node-taints", fatal, "kubectl uncordon lab")
		c.Kubectl("uncordon", "lab")
		c.Kubectl("taint", "node", "lab", "CriticalAddonsOnly=true:NoExecute")
		c.finds("node-taints", fatal, "CriticalAddonsOnly=true:NoExecute")
		c.untouched(c.up(), 3, "no node will take", "kubectl taint node lab CriticalAddonsOnly-")
		c.untouched(c.up("--dry-run", "--wait=none"), 0, "warning: no node would take")

		// A node that the operator cannot use is no way out, and a toleration in git is.
		c.addNode("armv7", "arm")
		c.finds("node-taints", fatal)
		c.Kubectl("delete", "node", "armv7")
		c.Repo.Commit(c.t, "Tolerate", files{"clusters/home/operator.yaml": c.operatorWith(map[string]any{
			"tolerations": []any{map[string]any{"key": "CriticalAddonsOnly", "operator": "Exists"}},
		})})
		c.lacks(c.untouched(c.up("--dry-run"), 0).Stderr, "node-taints")
		c.Kubectl("taint", "node", "lab", "CriticalAddonsOnly-", "slow:PreferNoSchedule")
		c.passes("node-taints")
	})
	c.step("32-bit nodes", func(c clinic) {
		c.addNode("armv7", "arm")
		c.finds("node-architecture", warning, "armv7", "is kept on the 64-bit")
		c.untouched(c.up("--dry-run"), 0, "nothing keeps the Flux Operator", "nodeSelector")
		c.setNodeStatus(`{"nodeInfo":{"architecture":"arm"}}`)
		c.finds("node-architecture", fatal, "every node", "64-bit system")
		c.untouched(c.up(), 3, "every node is 32-bit", "64-bit system")

		// Flux's own controllers have 32-bit images.
		c.Repo.Commit(c.t, "Bootstrap", files{
			"clusters/old/flux-system/gotk-components.yaml": c.ClassicFlux("v2.9.4"),
			"clusters/old/flux-system/gotk-sync.yaml": syncYAML("flux-system", "flux-system", "clusters/old") +
				"---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system, namespace: flux-system}, " +
				"spec: {interval: 1m, ref: {branch: main}, secretRef: {name: flux-system}, url: '" + c.Getenv("PILOTLIGHT_URL") + "'}}\n",
		})
		c.untouched(c.up("--dry-run", "--path=clusters/old"), 0)
		c.untouched(c.up("--dry-run", "--path=clusters/old", "--migrate"), 3, "every node is 32-bit")
		c.Kubectl("delete", "node", "armv7")
		c.setNodeStatus(`{"nodeInfo":{"architecture":"arm64"}}`)
		c.passes("node-architecture")
	})
	c.step("webhooks", func(c clinic) {
		patch := func(field, value string) {
			c.Kubectl("patch", "validatingwebhookconfiguration", "gate", "--type=json", "-p", `[{"op":"add","path":"/webhooks/0/`+field+`","value":`+value+`}]`)
		}
		c.Apply(deadWebhook("", "pods"))
		c.finds("dead-webhook", fatal, "pods.gate.example.com", "Service default/gone does not exist", "no pods are created", "namespaceSelector")
		c.Kubectl("create", "service", "clusterip", "gone", "--tcp=443")
		c.finds("dead-webhook", fatal, "has no ready pod")
		patch("namespaceSelector", `{"matchExpressions":[{"key":"kubernetes.io/metadata.name","operator":"NotIn","values":["flux-system"]}]}`)
		c.finds("dead-webhook", warning)
		patch("failurePolicy", `"Ignore"`)
		c.finds("dead-webhook", note)

		patch("namespaceSelector", `{}`)
		patch("failurePolicy", `"Fail"`)
		admitting := c.admittingWebhook()
		patch("clientConfig", admitting.clientConfig)
		c.passes("dead-webhook")
		admitting.Close()
		c.finds("dead-webhook", fatal, "connection refused")
		c.Kubectl("delete", "validatingwebhookconfiguration", "gate")
	})
	c.step("leftovers", func(c clinic) {
		c.Apply(c.ClassicFlux("v2.9.4"))
		c.passes("flux-leftovers")
		c.Kubectl("-n", "flux-system", "create", "configmap", "held")
		c.Kubectl("-n", "flux-system", "patch", "configmap", "held", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
		c.Kubectl("delete", "namespace", "flux-system", "--wait=false")
		c.Kubectl("create", "deployment", "flux", "--image=docker.io/fluxcd/flux:1.25.4")
		c.finds("flux-leftovers", warning, "flux-system is still terminating", "buckets.source.toolkit.fluxcd.io", "pilotlight down", "Deployment default/flux is part of Flux 1")
	})

	c.equal("writes", len(c.Writes()), 0)
	for _, rule := range doctor.NetworkRules() {
		if !c.failed[rule] || !c.passed[rule] {
			t.Errorf("%s has a failing fixture: %t; a passing one: %t", rule, c.failed[rule], c.passed[rule])
		}
	}
}
