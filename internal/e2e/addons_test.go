//go:build lab

package e2e

import (
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/headscaleapi"
)

const servicesToExpose = `apiVersion: v1
kind: Service
metadata: {name: wiki, namespace: default}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: resolver, namespace: default}
spec:
  ports: [{name: dns-tcp, port: 53}, {name: dns, port: 53, protocol: UDP}, {name: admin, port: 8053}]
`

// k3sTraefikYAML is the Deployment that k3s makes, before and after it has taken the HelmChartConfig.
func k3sTraefikYAML(tag string, configured bool) string {
	args := "--providers.kubernetesingress, --providers.kubernetescrd"
	if configured {
		args += `, --providers.kubernetesingress.ingressClass=traefik, "--providers.kubernetescrd.labelSelector=pilotlight.sh/addon!=private-ingress"`
	}
	return `apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: kube-system}
spec:
  selector: {matchLabels: {app: traefik}}
  template:
    metadata: {labels: {app: traefik}}
    spec: {containers: [{name: traefik, image: "registry.example.com/traefik:` + tag + `", args: [` + args + `]}]}
`
}

func (w world) startK3sTraefik() {
	w.t.Helper()
	w.PlayK3s()
	w.Apply(k3sTraefikYAML("v3", false))
	w.await("kube-system", "deployment/traefik", ".status.readyReplicas", "1")
}

// holdsPrivateClassBack checks that Flux has applied the HelmChartConfig, and nothing that follows it.
func (w world) holdsPrivateClassBack() {
	w.t.Helper()
	w.await("kube-system", "helmchartconfig/traefik", ".kind", "HelmChartConfig")
	w.await("flux-system", "kustomization/private-ingress-k3s", `.status.conditions[?(@.type=="Healthy")].status`, "Unknown")
	w.await("flux-system", "kustomization/private-ingress", `.status.conditions[?(@.type=="Ready")].reason`, "DependencyNotReady")
	w.equal("the class", w.get("", "ingressclass/private", ".kind"), "")
}

// amendCommand prepares a command that commits, with a limit that ends a stuck scenario.
func (w world) amendCommand(line string, more ...string) *lab.Command {
	return w.Command("pilotlight", append(append(strings.Fields(line), more...), "--timeout=5m")...)
}

func (w world) checkFindsNothing() {
	w.t.Helper()
	dir := w.t.TempDir()
	w.Command("git", "clone", "-q", w.Getenv("LAB_GIT_DIR"), dir).Expect(0)
	w.contains(w.Command("pilotlight", "check", dir, "-o", "json").Expect(0).Stdout, `"findings": []`)
}

func (w world) ingressPorts() string {
	w.t.Helper()
	ports := strings.Fields(w.get("private-ingress", "service/private-ingress", `range .spec.ports[*]}{.port}/{.protocol} {end`))
	slices.Sort(ports)
	return strings.Join(ports, " ")
}

// addonState is what a rebuild has to bring back.
func (w world) addonState() []any {
	w.t.Helper()
	return []any{
		w.Kubectl("get", "-A", "-o", "name", "clusterissuers,certificates,ingressclasses,helmchartconfigs,tlsstores,middlewares,ingressroutes,ingressroutetcps,ingressrouteudps"),
		w.ingressPorts(), w.get("private-ingress", "service/private-ingress", ".spec.clusterIP"),
		w.get("private-ingress", "service/host-printer", ".spec.externalName"),
		w.secret("cert-manager", "self-signed-ca"), w.secret("cert-manager", "acme-dns-token"), w.secret("tailscale", "tailscale-auth"),
	}
}

// TestAddonsOnK3sComeBackAfterAWipe adds each built-in add-on but NetBird, and a bundle.
func TestAddonsOnK3sComeBackAfterAWipe(t *testing.T) {
	w := start(t)
	headscale := headscaleapi.New("guest", "home")
	server := httptest.NewServer(headscale)
	defer server.Close()
	const dnsToken = "dns-token-of-the-test"

	w.startK3sTraefik()
	w.Repo.Commit(t, "Add two Services", files{"clusters/home/services.yaml": servicesToExpose})
	w.up("--wait=flux").Expect(0)

	w.step("private-ingress brings cert-manager", func(w world) {
		const add = "add private-ingress --domain home.example.com"
		w.amendCommand(add + " --cluster-ip 127.43.0.80 --wait=flux").Expect(0)
		w.holdsPrivateClassBack()
		// The new pod cannot start, so the old one serves on.
		w.Apply(k3sTraefikYAML("missing", true))
		w.await("flux-system", "kustomization/certificate-issuers", readyStatus, "True")
		w.holdsPrivateClassBack()
		w.Apply(k3sTraefikYAML("v3", true))
		head := w.Repo.Head(w.t)
		w.amendCommand(add + " --cluster-ip 127.43.0.80").Expect(0)
		w.equal("the head", w.Repo.Head(w.t), head)

		w.equal("the Service", w.get("private-ingress", "service/private-ingress", ".spec.type}/{.spec.clusterIP"), "ClusterIP/127.43.0.80")
		w.equal("the Deployment", w.get("private-ingress", "deployment/private-ingress", ".status.readyReplicas}/{.spec.strategy.rollingUpdate.maxUnavailable"), "1/30%")
		w.equal("the default class", w.get("", "ingressclass/private", `.metadata.annotations.ingressclass\.kubernetes\.io/is-default-class`), "false")
	})

	w.step("an ACME issuer comes later", func(w world) {
		w.amendCommand("add cert-manager --acme-email admin@example.com --dns-token-file", w.file("token", "# DNS\r\n"+dnsToken+"\r\n")).Expect(0)
		w.equal("the token", w.secret("cert-manager", "acme-dns-token"), map[string]string{"token": dnsToken})
	})

	w.step("tailscale gets its key from Headscale", func(w world) {
		add := "add tailscale --subnet 192.168.1.0/24,10.43.0.0/16 --login-server " + server.URL + " --headscale-api-key-file " + w.file("key", headscale.APIKey)
		w.amendCommand(add + " --user home").Expect(0)
		key := headscale.Keys()[0]
		w.equal("the key", []any{w.secret("tailscale", "tailscale-auth")["TS_AUTHKEY"], key.User.Name, key.Reusable}, []any{key.Key, "home", true})

		const router = "--as=system:serviceaccount:tailscale:tailscale"
		w.Kubectl(router, "patch", "-n", "tailscale", "secret/tailscale-state", "-p", `{"stringData":{"_machinekey":"kept"}}`)
		w.Command("kubectl", router, "auth", "can-i", "-n", "tailscale", "create", "secrets").Expect(1)
		w.Command("kubectl", router, "auth", "can-i", "-n", "tailscale", "get", "secrets/tailscale-auth").Expect(1)
		w.amendCommand("add tailscale --update --hostname gate").Expect(0)
		w.contains(w.get("tailscale", "deployment/tailscale", ".spec.template.spec.containers[0].env[*].value"), "gate 10.43.0.0/16,192.168.1.0/24 --login-server="+server.URL)
		w.equal("the state after a restart", w.secret("tailscale", "tailscale-state"), map[string]string{"_machinekey": "kept"})
		w.amendCommand(add + " --update --user guest").Expect(0)
		w.equal("the state for another user", w.secret("tailscale", "tailscale-state"), map[string]string{})
	})

	w.step("expose opens a port, and closes it", func(w world) {
		w.amendCommand("expose http://192.168.1.20:8080 --host printer --wait=none").Expect(0)
		w.amendCommand("expose default/wiki --tcp --wait=none").Expect(0)
		w.amendCommand("expose default/resolver --udp 53").Expect(0)
		w.equal("the ports", w.ingressPorts(), "20000/TCP 443/TCP 53/UDP 80/TCP")
		w.untouched(w.amendCommand("expose default/resolver --udp 53"), 0)
		w.untouched(w.amendCommand("expose --list"), 0, "https://printer.home.example.com", "*.home.example.com:53/udp")

		w.amendCommand("expose default/wiki --tcp --remove").Expect(0)
		w.equal("the ports", w.ingressPorts(), "443/TCP 53/UDP 80/TCP")
		w.equal("the removed route", w.get("private-ingress", "ingressroutetcp/tcp-20000", ".kind"), "")
		w.checkFindsNothing()
	})

	addAndUpdateBundle(w)

	const addons = "clusters/home/addons/"
	w.step("a plain up brings it all back, and only warns of a router that cannot log in", func(w world) {
		w.lacks(w.Repo.Objects(w.t), dnsToken, headscale.APIKey, headscale.Keys()[0].Key, headscale.Keys()[1].Key, "PRIVATE KEY")
		const router = addons + "tailscale/app/router.yaml"
		before, head := w.addonState(), w.Repo.Commit(w.t, "Let the key die", files{router: neverLoggedIn(w.Repo.Read(w.t, router))})
		w.Wipe()
		w.startK3sTraefik()
		w.recoverCommand("--wait=flux").Expect(0)
		w.holdsPrivateClassBack()
		w.Apply(k3sTraefikYAML("v3", true))
		w.contains(w.recoverCommand().Expect(0).Stderr, "add tailscale --update --auth-key-file")
		w.equal("the add-ons", w.addonState(), before)
		w.equal("the head", w.Repo.Head(w.t), head)
		w.hasUpdatedBundle()
	})

	w.step("claims and namespaces outlast their files and their Kustomization", dropBundleAndClaims)

	if os.Getenv("SOAK") == "" {
		return
	}
	w.step("a rebuild brings back add-ons that have no gate and no waiver", func(w world) {
		read := func(name string) string { return w.Repo.Read(w.t, addons+name) }
		_, ungated, _ := strings.Cut(read("private-ingress/sync.yaml"), "---\n")
		head := w.Repo.Commit(w.t, "Go back to the first layout", files{
			addons + "private-ingress/sync.yaml":              strings.Replace(ungated, "  dependsOn:\n    - name: private-ingress-k3s\n", "", 1),
			addons + "private-ingress/app/kustomization.yaml": read("private-ingress/app/kustomization.yaml") + "  - ../k3s\n",
			addons + "tailscale/sync.yaml":                    strings.Replace(read("tailscale/sync.yaml"), "wait: false", "wait: true", 1),
			addons + "tailscale/app/router.yaml":              strings.Replace(read("tailscale/app/router.yaml"), "pilotlight.sh/optional", "note", 1),
		})
		w.Wipe()
		w.startK3sTraefik()
		rebuild := w.recoverCommand().Start()
		w.await("kube-system", "helmchartconfig/traefik", ".kind", "HelmChartConfig")
		w.await("flux-system", "deployment/flux-operator", ".status.readyReplicas", "1")
		w.equal("Flux before Traefik's rollout", w.get("flux-system", "fluxinstance/flux", ".kind"), "")
		w.Apply(k3sTraefikYAML("v3", true))
		result := rebuild.Wait()
		w.equal("the status of "+result.String(), result.Code, 0)
		w.contains(result.Stderr, "add tailscale --update --auth-key-file")
		w.equal("the class", w.get("", "ingressclass/private", ".kind"), "IngressClass")
		w.equal("the head", w.Repo.Head(w.t), head)
	})
}

// neverLoggedIn gives a subnet router whose pod runs and never turns ready, as with a dead key.
func neverLoggedIn(router string) string {
	return strings.Replace(router, "readinessProbe:\n", "readinessProbe:\n            initialDelaySeconds: 3600\n", 1)
}
