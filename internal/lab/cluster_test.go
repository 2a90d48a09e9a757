//go:build lab

package lab_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	t.Run("pods and faults", func(t *testing.T) { testPodsAndFaults(t, l.For(t)) })
	t.Run("Flux", func(t *testing.T) { testFlux(t, l.For(t)) })
}

// testFlux brings Flux up with the operator's own CLI, and has it read git and every chart.
func testFlux(t *testing.T, l *lab.Lab) {
	l.Command("flux-operator", "install", "--auto-update=false", "--instance-distribution-artifact", l.PeerArtifact).Expect(0)

	l.Repo.Commit(t, "Add a ConfigMap", gitserver.Files{
		"greeting.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting, namespace: default}, data: {text: hello}}",
	})
	l.Kubectl("-n", "flux-system", "create", "secret", "generic", "https", "--from-literal=username=git",
		"--from-literal=password="+l.Git.Token, "--from-file=ca.crt="+l.Git.CAFile)
	l.Kubectl("-n", "flux-system", "create", "secret", "generic", "no-ca", "--from-literal=username=git", "--from-literal=password="+l.Git.Token)
	l.Kubectl("-n", "flux-system", "create", "secret", "generic", "ssh",
		"--from-file=identity="+l.Getenv("LAB_GIT_SSH_KEY_FILE"), "--from-file=known_hosts="+l.Getenv("LAB_GIT_KNOWN_HOSTS_FILE"))
	l.Kubectl("create", "secret", "generic", "netbird-mgmt-api-key", "--from-literal=NB_API_KEY="+l.NetBird.Token)
	l.Apply(gitRepository("https", l.Repo.URL) + gitRepository("no-ca", l.Repo.URL) + gitRepository("ssh", l.Repo.SSHURL) +
		helmRelease("default", "app", "1.x", "{crd: {create: true}}") +
		helmRelease("default", "netbird-operator", "0.8.0", "{webhook: {enableCertManager: false, failurePolicy: Ignore}}") +
		helmRelease("default", "kubernetes-operator", "0.3.1", "{}") + helmRepository("default", l) + `
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: greeting, namespace: flux-system}
spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: https}}
`)

	await(l, "hello", "configmap/greeting", "{.data.text}")
	await(l, l.Repo.Head(t), "-n flux-system gitrepository/ssh", "{.status.artifact.revision}")
	await(l, "unknown authority", "-n flux-system gitrepository/no-ca", ready("message"))
	await(l, "app@1.1.0", "helmrelease/app", ready("message"))
	await(l, "True", "helmrelease/netbird-operator", ready("status"))
	await(l, "True", "helmrelease/kubernetes-operator", ready("status"))
	l.Kubectl("get", "crd", "widgets.example.com", "networkrouters.netbird.io")

	// The charts take over what the CLI installed, which replaces the operator's pod.
	l.Apply(helmRepository("flux-system", l) + helmRelease("flux-system", "flux-operator", "0.59.0", "{}"))
	await(l, "True", "-n flux-system helmrelease/flux-operator", ready("status"))
	l.Apply(helmRelease("flux-system", "flux-instance", "0.59.0",
		fmt.Sprintf("{healthcheck: {enabled: true}, instance: {distribution: {artifact: %q}}}", l.PeerArtifact)))
	await(l, "True", "-n flux-system helmrelease/flux-instance", ready("status"))

	// A controller that is replaced works again.
	l.Kubectl("-n", "flux-system", "delete", "pod", "-l", "app=source-controller")
	head := l.Repo.Commit(t, "Add a note", gitserver.Files{"note.txt": "note"})
	l.Kubectl("-n", "flux-system", "annotate", "gitrepository/https", "reconcile.fluxcd.io/requestedAt=now")
	await(l, head, "-n flux-system kustomization/greeting", "{.status.lastAppliedRevision}")
}

// testPodsAndFaults covers what a scenario arranges to go wrong.
func testPodsAndFaults(t *testing.T, l *lab.Lab) {
	l.Apply(pod("unpullable", "image: app:missing", "") +
		pod("unplaced", "image: app:1", "nodeSelector: {disk: ssd}") +
		pod("unconfigured", "image: app:1, envFrom: [{secretRef: {name: settings}}]", "") +
		pod("crashing", "image: helm-controller:1, args: [--no-such-flag]", "") +
		pod("failing", "image: flux-operator-cli:1, args: [version, --no-such-flag]", "restartPolicy: Never") +
		pod("finished", "image: app:1", "restartPolicy: Never"))

	const waiting = "{.status.containerStatuses[0].state.waiting.reason}"
	await(l, "ImagePullBackOff", "pod/unpullable", waiting)
	await(l, `Failed to pull image "app:missing"`, "events", "{.items[*].message}")
	await(l, "Unschedulable", "pod/unplaced", "{.status.conditions[0].reason}")
	await(l, "CreateContainerConfigError", "pod/unconfigured", waiting)
	await(l, "Error", "pod/crashing", "{.status.containerStatuses[0].lastState.terminated.reason}")
	await(l, "Failed", "pod/failing", "{.status.phase}")
	await(l, "Succeeded", "pod/finished", "{.status.phase}")
	l.Kubectl("delete", "pod/crashing")

	l.RestartAPIServer()
	l.Kubectl("create", "secret", "generic", "settings")
	l.Kubectl("label", "node", "--all", "disk=ssd")
	await(l, "True", "pod/unconfigured", ready("status"))
	await(l, "True", "pod/unplaced", ready("status"))

	l.Kubectl("create", "configmap", "rehearsed", "--dry-run=server")
	l.Kubectl("auth", "can-i", "create", "secrets")
	var writes []string
	for _, request := range l.Requests("kubectl") {
		if request.IsWrite() && request.Object.Resource != "pods" {
			writes = append(writes, request.Verb+" "+request.Object.Resource)
		}
	}
	if got, want := strings.Join(writes, ", "), "create secrets, patch nodes"; got != want {
		t.Errorf("the audit log shows the writes %q, want %q", got, want)
	}

	old := l.Kubectl("--kubeconfig", l.Proxy(lab.ReportVersion("v1.30.4+k3s1")), "get", "--raw", "/version")
	if !strings.Contains(old, `"minor":"30"`) {
		t.Errorf("the proxy reports %s", old)
	}
	l.Kubectl("--kubeconfig", l.Proxy(func(next http.Handler) http.Handler { return next }), "get", "pod/finished")
}

// await waits until `kubectl get object` shows want at path.
func await(l *lab.Lab, want, object, path string) {
	args := append([]string{"get", "-o", "jsonpath=" + path}, strings.Fields(object)...)
	l.Eventually(fmt.Sprintf("%s to show %q", object, want), func() error {
		if result := l.Command("kubectl", args...).Run(); !strings.Contains(result.Stdout, want) {
			return fmt.Errorf("got %s", result)
		}
		return nil
	})
}

func ready(field string) string { return `{.status.conditions[?(@.type=="Ready")].` + field + "}" }

// gitRepository uses the Secret of the same name.
func gitRepository(name, url string) string {
	return fmt.Sprintf(`
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: %[1]s, namespace: flux-system}
spec: {interval: 1h, url: %[2]q, ref: {branch: main}, secretRef: {name: %[1]s}}
`, name, url)
}

func helmRepository(namespace string, l *lab.Lab) string {
	return fmt.Sprintf(`
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: lab, namespace: %s}
spec: {type: oci, url: "oci://%s/charts"}
`, namespace, l.Registry.Addr)
}

func helmRelease(namespace, chart, version, values string) string {
	return fmt.Sprintf(`
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: %[4]s}
spec:
  interval: 1h
  chart: {spec: {chart: %[1]s, version: %[2]q, sourceRef: {kind: HelmRepository, name: lab}}}
  values: %[3]s
`, chart, version, values, namespace)
}

func pod(name, container, spec string) string {
	return fmt.Sprintf(`
---
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  containers: [{name: main, %s}]
  %s
`, name, container, spec)
}
