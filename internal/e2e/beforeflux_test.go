//go:build lab

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/testkeys"
)

// anyFieldsCRD defines a kind. annotations are the entries of a YAML mapping.
func anyFieldsCRD(group, version, kind, annotations string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[4]s.%[1]s, annotations: {%[5]s}}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[4]s}
  versions: [{name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, group, version, kind, strings.ToLower(kind)+"s", annotations)
}

func TestWhatPrecedesFlux(t *testing.T) {
	t.Parallel()
	w := world{lab.StartWithoutNetwork(t), t}

	// The real gpg and sops make the key and the file. pilotlight gets neither.
	gpg := func(args ...string) string {
		return w.Command("gpg", append([]string{"--batch", "--passphrase="}, args...)...).Expect(0).Stdout
	}
	gpg("--quick-generate-key", "cluster", "default", "default", "never")
	fingerprint := regexp.MustCompile(`[0-9A-F]{40}`).FindString(gpg("--list-keys", "--with-colons"))
	pgpKey := w.file("cluster.asc", gpg("--export-secret-keys", "--armor"))
	login := w.Command("sops", "encrypt", "--pgp", fingerprint, "--encrypted-regex", "^stringData$", w.file("login.yaml", secretYAML("default", "login", "password", "first"))).Expect(0).Stdout

	sealing := testkeys.NewSealing(t)
	backup := w.file("sealing.yaml", sealing.Secret("kube-system", "sealed-secrets-key7x2"))
	w.Repo.Commit(t, "Add the network and the applications", files{
		"clusters/home/sync.yaml": syncYAML("flux-system", "network", "network", "wait: true") +
			syncYAML("flux-system", "apps", "apps", "decryption: {provider: sops, secretRef: {name: sops-gpg}}"),
		"clusters/home/crds.yaml": anyFieldsCRD("monitoring.coreos.com", "v1", "ServiceMonitor", "") +
			anyFieldsCRD("bitnami.com", "v1alpha1", "SealedSecret", `pilotlight.sh/before-flux: "true"`),
		"network/cilium.yaml": namespaceYAML("cilium") + `---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {namespace: cilium, name: cilium}
spec: {interval: 1h, url: "` + w.Registry.ChartURL("cilium") + `", ref: {tag: 1.18.2}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {namespace: cilium, name: cilium}
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: cilium}
  values: {kubeProxyReplacement: true, prometheus: {serviceMonitor: {enabled: true}}}
`,
		"apps/login.yaml":  login,
		"apps/sealed.yaml": sealing.SealedSecret(t, "default", "token"),
	})
	up := func(args ...string) *lab.Command {
		return w.up(append(args, "--seed", backup, "--sops-pgp-key-file", pgpKey)...).Env("PATH=")
	}

	w.step("without its keys, nothing is written", func(w world) {
		w.untouched(w.up(), 3, "there is no PGP key", "the key that opens them is neither in git nor in the cluster")
	})
	w.step("a rebuild installs the plug-in first, and Flux takes it over", func(w world) {
		up("--wait=none").Expect(0)
		w.Wipe()
		w.equal("the node's readiness", w.get("default", "node/lab", readyStatus), "False")
		result := up().Expect(0)
		w.contains(result.Stderr, "Cilium goes in before Flux")

		w.equal("the release's readiness", w.get("cilium", "helmrelease/cilium", readyStatus), "True")
		w.equal("the agent's generation", w.get("cilium", "daemonset/cilium", ".metadata.generation"), "1")
		w.equal("what was left out at first", w.get("cilium", "servicemonitor/cilium-agent", ".metadata.name"), "cilium-agent")
		w.equal("the owner of the marked CRD", w.get("default", "crd/sealedsecrets.bitnami.com", `.metadata.labels.kustomize\.toolkit\.fluxcd\.io/name`), "flux-system")
		w.equal("the seeded key", w.get("kube-system", "secret/sealed-secrets-key7x2", `.data.tls\.key`), sealing.Private)
		w.equal("what Flux has opened with PGP", w.secret("default", "login")["password"], "first")
	})
	w.step("a second run writes nothing, with the keys or without", func(w world) {
		w.untouched(up(), 0)
		w.untouched(w.up(), 0)
	})
	w.step("Flux opens what pilotlight encrypts with PGP", func(w world) {
		w.Command("pilotlight", "secrets", "set", "default/login", "--from-file", "password="+w.file("password", "second")).Env("PATH=").Expect(0)
		w.equal("the new value", w.secret("default", "login")["password"], "second")
	})
}
