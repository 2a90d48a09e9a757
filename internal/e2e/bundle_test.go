//go:build lab

package e2e

import (
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

const bundleFolder = "clusters/home/addons/lantern/"

// addAndUpdateBundle installs a bundle from before Kubernetes 1.16, and then its next release.
func addAndUpdateBundle(w world) {
	lantern := w.read("../steps/addon/bundle/testdata/lantern.yaml")
	add := func(w world, content string, args ...string) *lab.Command {
		return w.Command("pilotlight", append([]string{"add", "lantern", "-f", w.file("lantern.yaml", content), "--timeout=5m"}, args...)...)
	}

	w.step("a bundle that the API server rejects is not committed", func(w world) {
		head := w.Repo.Head(w.t)
		w.contains(add(w, strings.Replace(lantern, "serviceAccountName", "serviceAcountName", 1)).Expect(3).Stderr, "lantern.yaml:10: ", "serviceAcountName")
		w.contains(add(w, strings.Replace(lantern, "maxReplicas: 2", "maxReplicas: 0", 1)).Expect(3).Stderr, "maxReplicas")
		w.lacks(add(w, strings.Replace(lantern, "\nstringData:", "\ndata:", 1)).Expect(3).Stderr, "tallow", "retrying")
		w.equal("the head", w.Repo.Head(w.t), head)
	})

	w.step("a bundle comes up", func(w world) {
		commits := len(w.Repo.Log(w.t))
		result := add(w, lantern).Expect(0)
		w.contains(result.Stderr, "converted CustomResourceDefinition", "left out PodSecurityPolicy lantern", "Pod Security admission")
		w.equal("commits", len(w.Repo.Log(w.t)), commits+1)
		w.lacks(result.Stdout+result.Stderr+w.Repo.Objects(w.t), "tallow")
		w.equal("the Secret", w.secret("lantern-system", "lantern-licence"), map[string]string{"LICENCE": "tallow-and-twine"})
		w.equal("pods", w.get("lantern-system", "deployment/lantern", ".status.readyReplicas"), "1")
	})

	w.step("the CRD checks and keeps what it did", func(w world) {
		const head = "apiVersion: lantern.example.com/v1alpha1\nkind: Lantern\nmetadata: {name: shed, namespace: default}\n"
		w.contains(w.Command("kubectl", "create", "-f", "-").Stdin(head+"spec: {colour: green}").Expect(1).Stderr, "Unsupported value")
		w.Apply(head + "top: a\nspec: {colour: white, port: http, extra: b, ports: [{number: 1, deep: c}]}")
		w.equal("unknown fields", w.get("default", "lantern/shed", ".top}{.spec.extra}{.spec.ports[0].deep"), "abc")
	})

	w.step("an update keeps a person's files and the CRDs", func(w world) {
		w.Repo.Commit(w.t, "Add a note", files{
			bundleFolder + "app/note.yaml":          "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: note, namespace: lantern-system}\n",
			bundleFolder + "app/kustomization.yaml": w.Repo.Read(w.t, bundleFolder+"app/kustomization.yaml") + "  - note.yaml\n",
		})
		var next []string
		for doc := range strings.SplitSeq(strings.NewReplacer("1.4.0", "1.5.0", "twine", "thread").Replace(lantern), "---\n") {
			if !strings.Contains(doc, "kind: Ingress") && !strings.Contains(doc, "kind: Wick") {
				next = append(next, doc)
			}
		}
		lantern = strings.Join(append(next, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: new}\n"), "---\n")
		w.contains(add(w, lantern, "--update").Expect(0).Stderr, "wicks.lantern.k8s.io, but it stays")
		w.equal("the Ingress", w.get("lantern-system", "ingress/lantern", ".metadata.name"), "")
	})
}

func (w world) hasUpdatedBundle() {
	w.t.Helper()
	w.equal("the resource", w.get("lantern-system", "lantern/porch", ".spec.colour"), "amber")
	w.equal("the Secret", w.secret("lantern-system", "lantern-licence"), map[string]string{"LICENCE": "tallow-and-thread"})
	w.contains(w.Kubectl("get", "configmap/note", "configmap/new", "crd/wicks.lantern.k8s.io", "deployment/lantern", "-n", "lantern-system", "-o", "yaml"), "lantern:1.5.0")
}

func dropBundleAndClaims(w world) {
	const root = "clusters/home/shop.yaml"
	claim := func(namespace, name, annotations string) string {
		return "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + ", namespace: " + namespace + ", annotations: {" + annotations +
			"}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n"
	}
	// A claim that no pod uses is never bound.
	w.Repo.Commit(w.t, "Wait for nothing", files{bundleFolder + "sync.yaml": strings.ReplaceAll(w.Repo.Read(w.t, bundleFolder+"sync.yaml"), "wait: true", "wait: false")})
	w.up("--wait=flux").Expect(0)
	w.await("flux-system", "kustomization/lantern", ".spec.wait", "false")
	w.Repo.Commit(w.t, "Add claims", files{
		root: "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n" + claim("shop", "orders", "") +
			claim("shop", "cache", "kustomize.toolkit.fluxcd.io/prune: enabled"),
		bundleFolder + "app/note.yaml": claim("lantern-system", "oil", ""),
	})
	w.up().Expect(0)
	w.equal("the claim that may go", w.get("shop", "pvc/cache", ".metadata.name"), "cache")

	w.Repo.Remove(w.t, "Drop the shop and the lantern", root, bundleFolder+"sync.yaml", bundleFolder+"kustomization.yaml", bundleFolder+"app", bundleFolder+"definitions", bundleFolder+"resources")
	w.up("--wait=flux").Expect(0)
	w.await("shop", "pvc/cache", ".metadata.name", "")
	w.await("lantern-system", "deployment/lantern", ".metadata.name", "")
	w.await("flux-system", "kustomization/lantern", ".metadata.name", "")
	w.await("flux-system", "kustomization/lantern-definitions", ".metadata.name", "")
	for _, kept := range [][2]string{{"", "namespace/shop"}, {"shop", "pvc/orders"}, {"", "namespace/lantern-system"}, {"lantern-system", "pvc/oil"}} {
		w.equal(kept[1], w.get(kept[0], kept[1], ".apiVersion}{.metadata.deletionTimestamp"), "v1")
	}
}
