//go:build lab

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// caseFile is where a scenario's Flux objects go. Each replaces the last's.
const caseFile = "clusters/home/case.yaml"

// syncOf is a Kustomization of the folder apps/<name>, with more of a spec.
func syncOf(name, spec string) string {
	return fmt.Sprintf(`---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: flux-system}
spec: {interval: 1h, prune: true, path: ./apps/%[1]s, sourceRef: {kind: GitRepository, name: flux-system}, %[2]s}
`, name, spec)
}

func noteOf(name, text string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: default}, data: {text: %q}}\n", name, text)
}

// chainOf links the Kustomizations <prefix>-1 to <prefix>-<length> by dependsOn.
func chainOf(prefix string, length int) files {
	chain := files{}
	for link := 1; link <= length; link++ {
		name, spec := fmt.Sprint(prefix, "-", link), ""
		if link > 1 {
			spec = fmt.Sprintf("dependsOn: [{name: %s-%d}]", prefix, link-1)
		}
		chain[caseFile] += syncOf(name, spec)
		chain["apps/"+name+"/objects.yaml"] = noteOf(name, "first")
	}
	return chain
}

func (w world) releaseOfApp(name, version, values string) string {
	return fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: %[1]s, namespace: flux-system}
spec: {type: oci, url: "oci://%[2]s/charts"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: flux-system}
spec:
  interval: 1h
  chart: {spec: {chart: app, version: %[3]q, sourceRef: {kind: HelmRepository, name: %[1]s}}}
  values: %[4]s
`, name, w.Getenv("LAB_REGISTRY"), version, values)
}

// deadWebhook has the creation of a resource fail, as when a webhook's pod is down.
func deadWebhook(group, resource string) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
  - name: %[2]s.gate.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: gone}}
    rules: [{apiGroups: [%[1]q], apiVersions: [v1], operations: [CREATE], resources: [%[2]s]}]
`, group, resource)
}

// statusOf runs `status -o json`, which must write nothing.
func (w world) statusOf(code int) (status bootstrap.ClusterStatus) {
	w.t.Helper()
	result := w.untouched(w.Command("pilotlight", "status", "-o", "json"), code)
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		w.t.Fatalf("%v in %s", err, result)
	}
	return status
}

// blames checks that `up` gives up by itself, and that it and `status` name
// an object first. The limit is past the lab's own, so waiting it out fails.
func (w world) blames(up func(...string) *lab.Command, object string, wanted ...string) {
	w.t.Helper()
	first := w.outcome(up("--timeout=1h", "-o", "json").Expect(4)).Error
	if !strings.HasPrefix(first, object+" is not ready: ") {
		w.t.Errorf("the first cause is not %s:\n%s", object, first)
	}
	w.contains(first, wanted...)
	w.equal("the first cause of status", w.statusOf(4).Causes[0].String(), object)
}

// statusNames waits until `status` gives the wanted words. Unlike `up`, it gives
// a failure no time to mend, so no test has to sit that out.
func (w world) statusNames(wanted ...string) {
	w.t.Helper()
	w.Eventually("status to name the cause", func() error { return w.says(w.Pilotlight("status"), 4, wanted...) })
}

// nameRootCauses breaks a cluster that reads git by SSH in one way after another.
func nameRootCauses(w world) {
	w.step("a broken leaf under a chain", func(w world) {
		chain := chainOf("deep", 4)
		chain["apps/deep-1/objects.yaml"] = "{apiVersion: v1, kind: Service, metadata: {name: db, namespace: default}, spec: {ports: [{port: 70000}]}}"
		w.Repo.Commit(w.t, "Add a chain", chain)
		w.blames(w.upOverSSH, "Kustomization flux-system/deep-1", "70000", "file: "+caseFile, "3 objects wait on it")
	})
	w.step("a bad chart version", func(w world) {
		w.Repo.Commit(w.t, "Add a release", files{caseFile: w.releaseOfApp("future", "9.x", "{}")})
		w.blames(w.upOverSSH, "HelmRelease flux-system/future", "9.x", "no such chart or version", "file: "+caseFile)
	})
	w.step("a missing Secret, and a health check that names nothing", func(w world) {
		w.Repo.Commit(w.t, "Add a shop", files{
			caseFile:                  w.releaseOfApp("shop", "1.0.0", "{secretName: shop-db}"),
			"apps/front/objects.yaml": noteOf("front", "first"),
			"clusters/home/front.yaml": syncOf("front",
				"timeout: 1h, healthChecks: [{apiVersion: apps/v1, kind: Deployment, namespace: flux-system, name: shpo}]"),
		})
		w.upOverSSH("--wait=flux").Expect(0)
		w.statusNames("HelmRelease flux-system/shop", `secret "shop-db" not found`, "pilotlight secrets set",
			"Kustomization flux-system/front", "Deployment flux-system/shpo, which does not exist", "did you mean Deployment flux-system/shop?")

		w.Kubectl("-n", "flux-system", "create", "secret", "generic", "shop-db")
		w.Repo.Remove(w.t, "Drop the check", "clusters/home/front.yaml")
		w.upOverSSH().Expect(0)
	})
}

// requestsFor counts the requests to reconcile among writes, by object.
func requestsFor(writes []lab.Request) map[string]int {
	counts := map[string]int{}
	for _, write := range writes {
		counts[write.Object.Resource+"/"+write.Object.Name]++
	}
	return counts
}

// waitThroughTrouble has `up` hurry Flux and outlast outages, on a cluster that is ready.
func waitThroughTrouble(w world) {
	w.step("a chain is hurried, link by link", func(w world) {
		chain := chainOf("link", 4)
		chain[caseFile] += syncOf("idle", "suspend: true")
		chain["apps/idle/objects.yaml"] = noteOf("idle", "first")
		w.Repo.Commit(w.t, "Add a chain", chain)
		var result lab.Result
		requests := requestsFor(w.WritesDuring(func() { result = w.up().Expect(0) }))
		w.equal("the last link", w.get("default", "configmap/link-4", ".data.text"), "first")
		w.contains(result.Stderr, "Kustomization flux-system/idle: suspended")
		// Whether a link needs a request depends on who wins a race, but not all can win it.
		hurried := requests["kustomizations/link-2"] + requests["kustomizations/link-3"] + requests["kustomizations/link-4"]
		if hurried == 0 || requests["kustomizations/link-1"]+requests["kustomizations/idle"] > 0 {
			w.t.Errorf("the requests were %v", requests)
		}
	})
	w.step("a healthy cluster is only read", func(w world) {
		before := len(w.Requests("pilotlight"))
		w.untouched(w.up(), 0)
		states := map[string]report.Health{}
		for _, object := range w.statusOf(0).Objects {
			states[object.Name] = object.Health
		}
		w.equal("states", []report.Health{states["link-4"], states["idle"]}, []report.Health{report.Healthy, report.Suspended})
		for _, request := range w.Requests("pilotlight")[before:] {
			if request.Verb == "get" && strings.HasPrefix(request.Object.Name, "link-") {
				w.t.Errorf("an object was read by itself: %s", request)
			}
		}
	})
	w.step("watches that are cut, and Ready from an older commit", func(w world) {
		var cuts atomic.Int32
		kubeconfig := w.Proxy(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
				if request.URL.Query().Has("watch") {
					ctx, cancel := context.WithTimeout(request.Context(), 700*time.Millisecond)
					defer cancel()
					defer cuts.Add(1)
					request = request.WithContext(ctx)
				}
				next.ServeHTTP(response, request)
			})
		})
		w.Repo.Commit(w.t, "Change the last link", files{"apps/link-4/objects.yaml": noteOf("link-4", "second")})
		w.up("--kubeconfig", kubeconfig).Expect(0)
		w.equal("the last link", w.get("default", "configmap/link-4", ".data.text"), "second")
		if cuts.Load() == 0 {
			w.t.Error("no watch was cut")
		}
	})
	w.step("a newer push and a restart of the API server", func(w world) {
		// The gate holds `up` until the Secret exists: a pod that is starting keeps it from giving up.
		w.Kubectl("run", "slow", "--image=registry.example.com/slow",
			`--overrides={"spec":{"containers":[{"name":"slow","image":"registry.example.com/slow","readinessProbe":{"tcpSocket":{"port":1},"initialDelaySeconds":900}}]}}`)
		gated := chainOf("link", 4)
		gated[caseFile] += w.releaseOfApp("gate", "1.0.0", "{secretName: gate}")
		w.Repo.Commit(w.t, "Add a gate", gated)
		up, watch := w.up().Start(), w.Command("pilotlight", "status", "--watch").Start()
		shows := func(running *lab.Running, text string) {
			w.Eventually(text+" to be shown", func() error {
				if !strings.Contains(running.Stderr(), text) {
					return fmt.Errorf("it has said:\n%s", running.Stderr())
				}
				return nil
			})
		}
		shows(up, `secret "gate" not found`)
		shows(watch, `secret "gate" not found`)

		w.RestartAPIServer()
		head := w.Repo.Commit(w.t, "Change the last link", files{"apps/link-4/objects.yaml": noteOf("link-4", "third")})
		w.Kubectl("-n", "flux-system", "annotate", "--overwrite", "gitrepository/flux-system", "reconcile.fluxcd.io/requestedAt=now")
		shows(up, "moved on to commit "+head[:7])
		w.Kubectl("-n", "flux-system", "create", "secret", "generic", "gate")
		if result := up.Wait(); result.Code != 0 {
			w.t.Fatal(result)
		}
		w.equal("the last link", w.get("default", "configmap/link-4", ".data.text"), "third")

		shows(watch, "✓ HelmRelease flux-system/gate")
		watch.Signal(syscall.SIGINT)
		w.contains(watch.Wait().Stdout, "✓ HelmRelease flux-system/gate")
	})
	w.step("start-up races are run again", func(w world) {
		w.Apply(deadWebhook("apps", "deployments"))
		w.Repo.Commit(w.t, "Add widgets", files{
			caseFile:                    w.releaseOfApp("racer", "1.0.0", "{crd: {create: true}}") + syncOf("widgets", ""),
			"apps/widgets/objects.yaml": "{apiVersion: example.com/v1, kind: Widget, metadata: {name: one, namespace: default}}",
		})
		w.Kubectl("-n", "flux-system", "annotate", "--overwrite", "gitrepository/flux-system", "reconcile.fluxcd.io/requestedAt=again")
		w.await("flux-system", "helmrelease/racer", `.status.conditions[?(@.type=="Stalled")].status`, "True")
		w.Kubectl("delete", "validatingwebhookconfiguration", "gate")

		// Left alone, the release would never try again, and the Kustomization in an hour.
		requests := requestsFor(w.WritesDuring(func() { w.up().Expect(0) }))
		w.equal("requests to the release", requests["helmreleases/racer"], 1)
		w.equal("the Widget", w.get("default", "widget/one", ".metadata.name"), "one")
	})
}
