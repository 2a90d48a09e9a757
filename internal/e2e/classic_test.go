//go:build lab

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

func classicBootstrap(w world) {
	t := w.t
	key, empty := w.newAgeKey(), w.inventory()
	const dir = "clusters/home/flux-system/"
	head := w.Repo.Commit(t, "Bootstrap", files{
		// Someone has added an object of their own to the generated file.
		dir + "gotk-components.yaml": w.ClassicFlux("v2.9.4", "image-reflector-controller") +
			"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: by-hand, namespace: flux-system} # ours\n" +
			"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: leftover, namespace: flux-system, labels: {app.kubernetes.io/part-of: flux}}\n",
		dir + "gotk-sync.yaml": fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec:
  interval: 2m0s
  timeout: 90s
  ref: {branch: main}
  secretRef: {name: flux-system}
  url: %s
`, w.Repo.SSHURL) + syncYAML("flux-system", "flux-system", "clusters/home", "decryption: {provider: sops, secretRef: {name: keys}}"),
		dir + "kustomization.yaml": `apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gotk-components.yaml
  - gotk-sync.yaml
  - settings.yaml # ours
patches:
  - path: priority.yaml
  - target: {kind: Deployment, name: kustomize-controller, namespace: flux-system, labelSelector: app.kubernetes.io/part-of=flux}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=3}
  - target: {kind: Kustomization, name: flux-system}
    patch: |
      - {op: add, path: /spec/retryInterval, value: 45s}
`,
		dir + "priority.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: helm-controller, namespace: flux-system}\n" +
			"spec: {template: {spec: {priorityClassName: system-node-critical}}}\n",
		dir + "settings.yaml":       "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: flux-system}\n",
		"clusters/home/apps.yaml":   syncYAML("flux-system", "apps", "apps") + workloadYAML("blog"),
		"clusters/home/secret.yaml": w.encrypt(key.recipient, secretYAML("default", "token", "value", "opened")),
		"apps/shop.yaml":            workloadYAML("shop"),
	})
	deployKey, err := w.Git.NewKey(gitserver.ReadOnly)
	if err != nil {
		t.Fatal(err)
	}
	withKey := "--age-key-file=" + key.file

	w.step("it is recovered from its own files, cloned by HTTPS and read by SSH", func(w world) {
		result := w.up(withKey, "--private-key-file", w.file("id", string(deployKey)), "--known-hosts-file", w.Getenv("LAB_GIT_KNOWN_HOSTS_FILE")).Expect(0)
		w.contains(result.Stderr, "--migrate")
		w.equal("head", w.Repo.Head(w.t), head)
		w.equal("git Secret", slices.Sorted(maps.Keys(w.secret("flux-system", "flux-system"))), []string{"identity", "known_hosts"})
		w.equal("decrypted", w.secret("default", "token"), map[string]string{"value": "opened"})
		w.equal("operator", w.get("flux-system", "deployment/flux-operator", ".metadata.name"), "")
		w.untouched(w.up(withKey), 0)
	})

	w.step("down removes it and keeps the workloads", func(w world) {
		workloads := w.shopUIDs(1)
		w.down("--yes").Expect(0)
		w.fluxIsGone(empty)
		w.up(withKey).Expect(0)
		w.equal("workloads", w.uids("shop"), workloads)
	})

	w.step("a migration of the live cluster prunes and restarts nothing", func(w world) {
		w.await("shop", "deployment/web", ".status.readyReplicas", "1")
		w.await("blog", "deployment/web", ".status.readyReplicas", "1")
		kept := func() string {
			return w.uids("shop", "blog") + w.Kubectl("get", "-n", "flux-system", "-o", "jsonpath={.items[*].metadata.uid}",
				"deployment/kustomize-controller", "deployment/image-reflector-controller", "kustomization/flux-system", "kustomization/apps",
				"gitrepository/flux-system", "configmap/settings", "configmap/by-hand", "configmap/leftover", "crd/helmreleases.helm.toolkit.fluxcd.io")
		}
		before := kept()
		w.contains(w.up(withKey, "--migrate").Expect(0).Stderr, "ConfigMap flux-system/leftover leaves git")
		w.equal("UIDs", kept(), before)

		inDir := slices.DeleteFunc(slices.Sorted(maps.Keys(w.Repo.Files(w.t))), func(name string) bool { return !strings.HasPrefix(name, dir) })
		w.equal("files", inDir, []string{dir + "additions.yaml", instanceFile, operatorFile, dir + "kustomization.yaml", dir + "settings.yaml"})
		w.equal("kustomization.yaml", w.Repo.Read(w.t, dir+"kustomization.yaml"),
			"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n  - settings.yaml # ours\n  - flux-instance.yaml\n  - additions.yaml\n  - flux-operator.yaml\n")
		w.contains(w.Repo.Read(w.t, dir+"additions.yaml"), "{name: by-hand, namespace: flux-system} # ours")
		w.contains(w.get("flux-system", "fluxinstance/flux", ".status.lastAppliedRevision"), "v2.9.4@")
		w.contains(w.get("flux-system", "deployment/kustomize-controller", "..args"), "--concurrent=3")
		w.equal("patch from a file", w.get("flux-system", "deployment/helm-controller", "..priorityClassName"), "system-node-critical")
		w.equal("root", w.get("flux-system", "kustomization/flux-system", ".spec.decryption.secretRef.name} {.spec.retryInterval} {.spec.deletionPolicy"), "keys 45s Orphan")
		w.equal("source", w.get("flux-system", "gitrepository/flux-system", ".spec.url} {.spec.interval} {.spec.timeout"), w.Repo.SSHURL+" 2m0s 90s")
		w.untouched(w.up(withKey, "--migrate"), 0)
	})
}
