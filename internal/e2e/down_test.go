//go:build lab

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

func (w world) down(args ...string) *lab.Command {
	return w.Command("pilotlight", append([]string{"down", "--timeout=5m"}, args...)...)
}

// lookalikeDeployment is a user's workload with a label and a name that Flux uses too.
func lookalikeDeployment(name string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: shop, labels: {app.kubernetes.io/part-of: flux}},
      spec: {selector: {matchLabels: {name: %[1]s}}, template: {metadata: {labels: {name: %[1]s, app: helm-controller}},
      spec: {containers: [{name: main, image: "registry.example.com/shop:1"}]}}}}`, name)
}

// prunedWorkloads come from a nested Kustomization and from a HelmRelease
// whose history is in flux-system. Flux deletes both if it gets the chance.
func (w world) prunedWorkloads() files {
	const kustomization = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: flux-system}
spec: {interval: 1h, prune: true, path: ./%[1]s, sourceRef: {kind: GitRepository, name: flux-system}}
`
	return files{
		"clusters/home/shop.yaml":  "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n",
		"clusters/home/outer.yaml": fmt.Sprintf(kustomization, "outer"),
		"outer/inner.yaml":         fmt.Sprintf(kustomization, "inner"),
		"inner/nested.yaml":        "---\n" + lookalikeDeployment("nested"),
		"outer/release.yaml": fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: app, namespace: flux-system}
spec: {interval: 1h, url: %q, ref: {tag: 1.0.0}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: app, namespace: flux-system}
spec: {interval: 1h, targetNamespace: shop, chartRef: {kind: OCIRepository, name: app}}
`, w.Registry.ChartURL("app")),
	}
}

// shopUIDs waits for the pods of the namespace shop.
func (w world) shopUIDs(pods int) string {
	w.t.Helper()
	w.await("shop", "pods", ".items[*].status.phase", strings.TrimSpace(strings.Repeat("Running ", pods)))
	return w.uids("shop")
}

// inventory names every object of the kinds that Flux installs.
func (w world) inventory() []string {
	w.t.Helper()
	return strings.Fields(w.Kubectl("get", "crds,clusterroles,clusterrolebindings,deployments,replicasets,pods,services,serviceaccounts,networkpolicies,resourcequotas",
		"-n", "flux-system", "-o", "name"))
}

// fluxIsGone compares the cluster with how it was when it was empty. An add-on is a workload, so it stays.
func (w world) fluxIsGone(empty []string) {
	w.t.Helper()
	left := slices.DeleteFunc(w.inventory(), func(name string) bool { return name == "serviceaccount/default" || strings.Contains(name, "netbird") })
	w.equal("objects", left, empty)
	w.equal("the namespace", w.get("", "namespace/flux-system", ".status.phase"), "Active")
	w.untouched(w.down("--yes"), 0, "Nothing to change")
}

// takeDown removes Flux from a cluster that is up, whose inventory was empty before.
func takeDown(w world, empty []string) {
	t := w.t
	workloads := w.prunedWorkloads()
	workloads["outer/set.yaml"] = `apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: set, namespace: flux-system}
spec:
  resources:
    - ` + lookalikeDeployment("from-set")
	w.Repo.Commit(t, "Add the shop", workloads)
	w.up().Expect(0)
	uids, head := w.shopUIDs(3), w.Repo.Head(t)
	secrets := func(w world) []string {
		return strings.Fields(w.Kubectl("get", "secrets", "-n", "flux-system", "-o", `jsonpath={range .items[*]}{.metadata.name}:{.metadata.uid} {end}`))
	}

	var planned outcome
	w.step("a dry run lists what would go", func(w world) {
		planned = w.outcome(w.untouched(w.down("--dry-run", "-o", "json"), 0))
		w.contains(strings.Join(planned.summary(), "\n"),
			"delete Deployment flux-system/flux-operator", "delete Release flux-system/flux-operator", "delete ResourceSet flux-system/set")
	})
	w.step("with Flux running", func(w world) {
		kept := slices.DeleteFunc(secrets(w), func(name string) bool { return strings.HasPrefix(name, "sh.helm.release.v1.flux-operator.") })
		w.contains(strings.Join(kept, " "), "sops-age:", "flux-system:", "sh.helm.release.v1.shop-app.v1:")
		done := w.outcome(w.down("--yes", "-o", "json").Expect(0))
		w.equal("changes", done.summary(), planned.summary())
		w.equal("ready", done.Ready, true)
		w.fluxIsGone(empty)
		w.equal("Secrets", secrets(w), kept)
		w.equal("workloads", w.uids("shop"), uids)
	})
	w.step("up adopts the workloads again", func(w world) {
		w.recoverCommand().Expect(0)
		for _, object := range []string{"helmrelease/app", "resourceset/set", "kustomization/inner"} {
			w.await("flux-system", object, readyStatus, "True")
		}
		w.equal("workloads", w.uids("shop"), uids)
		w.equal("the branch's head", w.Repo.Head(w.t), head)
	})
	w.step("with dead controllers, a deletion that hangs, and interruptions", func(w world) {
		w.Eventually("the controllers to stay down", func() error {
			w.Kubectl("scale", "deployments", "--all", "--replicas=0", "-n", "flux-system")
			// The last pod may have scaled another controller up again.
			if left := w.get("flux-system", "pods", ".items[*].metadata.name") + w.get("flux-system", "deployments", ".items[?(@.spec.replicas>0)].metadata.name"); left != "" {
				return fmt.Errorf("still there: %s", left)
			}
			return nil
		})
		w.Kubectl("delete", "--wait=false", "-n", "flux-system", "kustomization/inner", "fluxinstance/flux")
		w.t.Log("down took", w.downInPieces(), "runs")
		w.fluxIsGone(empty)
		w.lacks(strings.Join(secrets(w), " "), "v1.flux-operator.")
		w.equal("workloads", w.uids("shop"), uids)
	})
	w.step("after flux-operator install", func(w world) {
		w.Command("flux-operator", "install", "--auto-update=false", "--instance-distribution-artifact", w.PeerArtifact).Expect(0)
		w.down("--yes").Expect(0)
		w.fluxIsGone(empty)
		w.equal("workloads", w.uids("shop"), uids)
	})
}

// downInPieces lets each run make only a few writes, or one in a soak, until a
// run succeeds. It returns the number of runs.
func (w world) downInPieces() int {
	w.t.Helper()
	perRun := int32(15)
	if os.Getenv("SOAK") == "1" {
		perRun = 1
	}
	var allowed atomic.Int32
	kubeconfig := w.Proxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
			write := r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/leases")
			if write && allowed.Add(-1) < 0 {
				http.Error(response, "cut short", http.StatusBadRequest)
				return
			}
			next.ServeHTTP(response, r)
		})
	})
	for runs := 1; ; runs++ {
		allowed.Store(perRun)
		switch result := w.down("--yes", "--kubeconfig", kubeconfig).Run(); {
		case result.Code == 0 && runs > 1:
			return runs
		case result.Code != 1 || runs > 200:
			w.t.Fatalf("run %d: %s", runs, result)
		}
	}
}
