//go:build lab

package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

// TestLayouts brings up repositories and clusters that pilotlight did not make.
func TestLayouts(t *testing.T) {
	inTurn(t,
		scenario{"a hand-written repository", handWrittenRepository},
		scenario{"files as Windows saves them", savedFiles},
		scenario{"Flux kept as Helm releases", fluxKeptAsHelmReleases},
		scenario{"a root of the user's own", rootOfTheUsersOwn},
		scenario{"flux bootstrap", classicBootstrap},
		scenario{"Terraform", clusterFromTerraform},
		scenario{"the operator's installer", clusterFromTheOperatorsInstaller},
	)
}

func handWrittenRepository(w world) {
	t := w.t
	key := w.newAgeKey()
	optIn := func(namespace string) string {
		return namespaceYAML(namespace) + strings.Replace(syncYAML(namespace, namespace, "k8s/"+namespace, "targetNamespace: "+namespace),
			"spec:", "  labels: {sops: \"on\"}\nspec:", 1)
	}
	w.Repo.Commit(t, "Start", files{
		"k8s/attic/platform.yaml": syncYAML("flux-system", "platform", "k8s/platform", "patches:",
			"  - target: {kind: Kustomization, labelSelector: sops=on}",
			`    patch: '[{"op": "add", "path": "/spec/decryption", "value": {"provider": "sops", "secretRef": {"name": "sops-age"}}}]'`),
		"k8s/platform/vpn.yaml":   optIn("vpn"),
		"k8s/platform/media.yaml": optIn("media"),
		"k8s/platform/shop.yaml":  workloadYAML("shop"),
		"k8s/media/login.yaml":    w.encrypt(key.recipient, secretYAML("media", "login", "password", "0123")),
		"k8s/vpn/netbird.yaml": fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: netbird}
spec: {type: oci, interval: 1h, url: oci://%s/charts}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: mesh}
spec:
  interval: 1h
  chart:
    spec: {chart: netbird-operator, version: 0.8.0, sourceRef: {kind: HelmRepository, name: netbird}}
  values:
    managementURL: %s
    netbirdAPI:
      keyFromSecret: {name: mesh-key, key: token}
    webhook: {enableCertManager: false, failurePolicy: Ignore}
`, w.Getenv("LAB_REGISTRY"), w.Getenv("PILOTLIGHT_NETBIRD_MANAGEMENT_URL")),
	})
	// A tenant has a key of its own, which the cluster's key opens.
	tenant := w.newAgeKey()
	w.Repo.Commit(t, "Add a tenant", files{
		"k8s/attic/tenant.yaml":     optIn("tenant") + "  decryption: {provider: sops, secretRef: {name: own-key}}\n",
		"k8s/attic/tenant-key.yaml": w.encrypt(key.recipient, secretYAML("tenant", "own-key", "own.agekey", tenant.text)),
		"k8s/tenant/login.yaml":     w.encrypt(tenant.recipient, secretYAML("tenant", "login", "password", "theirs")),
	})
	before := w.Repo.Files(t)

	w.up("--age-key-file", key.file).Env(w.netBirdKey()).Expect(0)

	after := w.Repo.Files(t)
	maps.DeleteFunc(after, func(name, content string) bool { return before[name] == content })
	w.equal("files written", slices.Sorted(maps.Keys(after)), []string{
		".sops.yaml", "k8s/attic/flux-system/flux-instance.yaml", "k8s/attic/flux-system/flux-operator.yaml",
		"k8s/attic/flux-system/kustomization.yaml", "k8s/vpn/api-key.sops.yaml",
	})
	w.equal("namespaces with the key", w.Kubectl("get", "secrets", "-A", "--field-selector=metadata.name=sops-age", "-o", "jsonpath={..metadata.namespace}"), "flux-system media vpn")
	w.equal("decrypted", w.secret("media", "login"), map[string]string{"password": "0123"})
	w.equal("the tenant's", []map[string]string{w.secret("tenant", "own-key"), w.secret("tenant", "login")},
		[]map[string]string{{"own.agekey": tenant.text}, {"password": "theirs"}})
	w.equal("NetBird's key", w.secret("vpn", "mesh-key"), map[string]string{"token": w.Getenv("LAB_NETBIRD_API_KEY")})
	w.equal("releases", w.Kubectl("get", "helmreleases", "-A", "-o", "jsonpath={.items[*].metadata.name}"), "flux-operator mesh")
	w.untouched(w.up("--age-key-file", key.file), 0)
}

// fluxKeptAsHelmReleases recovers a repository whose operator and instance
// are charts deep in the tree, behind a login that only git's sops files hold.
func fluxKeptAsHelmReleases(w world) {
	t := w.t
	key, registry := w.newAgeKey(), w.Getenv("LAB_REGISTRY")
	w.Registry.RequireLogin("robot", "registry-password")
	login := fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, registry, base64.StdEncoding.EncodeToString([]byte("robot:registry-password")))
	dockerSecret := secretYAML("flux-system", "registry", ".dockerconfigjson", login) + "type: kubernetes.io/dockerconfigjson\n"
	release := func(name, rest string) string {
		return fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: %[1]s}
spec:
  interval: 1h
  url: oci://%[2]s/charts/%[1]s
  ref: {semver: 0.59.x}
  secretRef: {name: registry}
  layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip, operation: copy}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s}
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: %[1]s}
%[3]s`, name, registry, rest)
	}
	const values = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: operator-values}\ndata:\n  values.yaml: |\n    logLevel: debug\n"
	head := w.Repo.Commit(t, "Start", files{
		"bootstrap/registry.sops.yaml":    w.encrypt(key.recipient, dockerSecret),
		"kubernetes/flux/apps.yaml":       syncYAML("flux-system", "apps", "kubernetes/apps", "decryption: {provider: sops}") + syncYAML("flux-system", "flux", "kubernetes/system", "targetNamespace: flux-system"),
		"kubernetes/apps/token.yaml":      w.encrypt(key.recipient, secretYAML("default", "token", "value", "opened")),
		"kubernetes/system/values.yaml":   values,
		"kubernetes/system/operator.yaml": release("flux-operator", "  valuesFrom: [{kind: ConfigMap, name: operator-values}]\n"),
		"kubernetes/system/instance.yaml": release("flux-instance", fmt.Sprintf(`  values:
    instance:
      distribution: {version: 2.9.5, artifact: %q, artifactPullSecret: registry}
      components: [source-controller, kustomize-controller, helm-controller]
      sync: {url: %q, ref: refs/heads/main, path: kubernetes/flux, pullSecret: git-login}
      kustomize:
        patches:
          - target: {kind: Deployment, name: kustomize-controller}
            patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--sops-age-secret=cluster-key"}]'
`, w.PeerArtifact, w.Repo.URL)),
	})

	result := w.recoverCommand("--age-key-file", key.file, "--verbose").Expect(0)
	w.lacks(result.Stdout+result.Stderr, "registry-password")
	w.equal("head", w.Repo.Head(t), head)
	w.contains(w.get("flux-system", "deployment/flux-operator", "..args"), "--log-level=debug")
	w.equal("revisions of the operator's Pod", w.get("flux-system", "deployment/flux-operator", `.metadata.annotations.deployment\.kubernetes\.io/revision`), "1")
	w.equal("decrypted by the controller's key", w.secret("default", "token"), map[string]string{"value": "opened"})
	w.equal("an unused sops-age", w.secret("flux-system", "sops-age"), map[string]string(nil))
	w.untouched(w.recoverCommand("--age-key-file", key.file), 0)
	w.untouched(w.recoverCommand("--age-key-file", key.file, "--update", "--dry-run", "--cluster-size=small"), 0, "kubernetes/system/instance.yaml", "size: small")
}

// seedGitLogin gives another installer's Flux its way into the repository.
func (w world) seedGitLogin() {
	w.Apply(namespaceYAML("flux-system") + "---\n" + secretYAML("flux-system", "flux-system", "username", "git") +
		fmt.Sprintf("  password: %s\n  ca.crt: %q\n", w.Getenv("PILOTLIGHT_GIT_TOKEN"), w.read(w.Getenv("PILOTLIGHT_CA_FILE"))))
}

// clusterFromTerraform starts from the two Helm releases that Terraform's
// helm provider makes.
func clusterFromTerraform(w world) {
	t := w.t
	w.Repo.Commit(t, "Start", files{"clusters/attic/shop.yaml": workloadYAML("shop")})
	w.seedGitLogin()
	cluster, err := kube.Connect(t.Context(), kube.Config{Kubeconfig: w.Getenv("KUBECONFIG"), UserAgent: "terraform"})
	if err != nil {
		t.Fatal(err)
	}
	install := func(name, chartName string, values map[string]any) {
		chart, err := helm.Pull(t.Context(), helm.Source{URL: w.Registry.ChartURL(chartName), Version: "0.58.1", CA: []byte(w.read(w.Getenv("SSL_CERT_FILE")))})
		if err == nil {
			err = helm.New(cluster).Install(plan.AllowWrites(t.Context()), helm.Release{Name: name, Namespace: "flux-system", Chart: chart, Values: values})
		}
		if err == nil {
			err = cluster.AwaitCRD(t.Context(), "fluxinstances.fluxcd.controlplane.io")
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	install("flux-operator", "flux-operator", map[string]any{"logLevel": "error"})
	install("flux", "flux-instance", map[string]any{"instance": map[string]any{
		"distribution": map[string]any{"version": "2.8.x", "artifact": w.PeerArtifact},
		"sync":         map[string]any{"url": w.Repo.URL, "ref": "refs/heads/main", "path": "clusters/attic", "pullSecret": "flux-system"},
	}})
	w.await("flux-system", "fluxinstance/flux", readyStatus, "True")
	w.await("shop", "deployment/web", ".status.readyReplicas", "1")
	workloads, controller := w.uids("shop"), w.get("flux-system", "deployment/kustomize-controller", ".metadata.uid}/{.metadata.generation")

	w.up().Expect(0)

	w.contains(w.Repo.Read(t, "clusters/attic/flux-system/flux-instance.yaml"), "version: 2.8.8")
	w.contains(w.Repo.Read(t, "clusters/attic/flux-system/flux-operator.yaml"), "tag: 0.58.1", "logLevel: error")
	w.equal("workloads and controller", []string{w.uids("shop"), w.get("flux-system", "deployment/kustomize-controller", ".metadata.uid}/{.metadata.generation")}, []string{workloads, controller})
	w.equal("hand-over", w.get("flux-system", "helmrelease/flux-operator", readyStatus), "True")
	w.untouched(w.up(), 0)
}

func clusterFromTheOperatorsInstaller(w world) {
	t := w.t
	w.Repo.Commit(t, "Start", files{"clusters/attic/shop.yaml": workloadYAML("shop")})
	w.seedGitLogin()
	w.Command("flux-operator", "install", "--instance-distribution-artifact", w.PeerArtifact, "-f", w.file("instance.yaml", fmt.Sprintf(`apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  distribution: {version: 2.x, registry: ghcr.io/fluxcd, artifact: %q}
  sync: {kind: GitRepository, url: %q, ref: refs/heads/main, path: clusters/attic, pullSecret: flux-system}
`, w.PeerArtifact, w.Repo.URL))).Expect(0)
	w.await("shop", "deployment/web", ".status.readyReplicas", "1")
	w.await("flux-system", "kustomization/flux-operator", readyStatus, "True")
	workloads := w.uids("shop")

	w.step("an operator that updates itself is left to do so", func(w world) {
		w.contains(w.up().Expect(0).Stderr, "no second definition")
		w.equal("releases", w.Kubectl("get", "helmreleases", "-A", "-o", "name"), "")
		w.contains(w.Repo.Read(w.t, "clusters/attic/flux-system/flux-instance.yaml"), "version: 2.9.5")
		w.untouched(w.up(), 0)
	})

	w.step("without that, its objects are adopted by a release", func(w world) {
		w.Kubectl("patch", "-n", "flux-system", "kustomization/flux-operator", "--type=merge", "-p", `{"spec":{"suspend":true}}`)
		w.Kubectl("delete", "-n", "flux-system", "resourceset/flux-operator")
		w.up().Expect(0)
		w.equal("hand-over", w.get("flux-system", "helmrelease/flux-operator", readyStatus), "True")
		w.equal("workloads", w.uids("shop"), workloads)
		w.untouched(w.up(), 0)
	})
}

// rootOfTheUsersOwn has a root and a source with names and settings that no
// installer would give them.
func rootOfTheUsersOwn(w world) {
	t := w.t
	sync := fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet, namespace: flux-system}
spec: {interval: 1m, url: %q, ref: {branch: main}, secretRef: {name: flux-system}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: fleet, namespace: flux-system}
spec: {interval: 10m, path: ./pi, prune: false, sourceRef: {kind: GitRepository, name: fleet}}
`, w.Repo.URL)
	w.Repo.Commit(t, "Start", files{
		"pi/sync.yaml": sync,
		"pi/shop.yaml": workloadYAML("shop"),
		"pi/flux.yaml": "apiVersion: fluxcd.controlplane.io/v1\nkind: FluxInstance\nmetadata: {name: flux, namespace: flux-system}\n" +
			"spec:\n  distribution: {version: 2.9.5, registry: ghcr.io/fluxcd}\n",
	})

	w.up("--path=pi").Expect(0)
	w.equal("roots", w.Kubectl("get", "kustomizations", "-A", "-o", "jsonpath={..metadata.name}"), "fleet")
	w.contains(w.uids("shop"), "Deployment/web")
	w.untouched(w.up(), 0)
}
