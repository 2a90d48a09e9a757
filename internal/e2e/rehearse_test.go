//go:build lab

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rehearsal"
)

const (
	realValue     = "real-4f9c1d"
	decrypts      = "decryption: {provider: sops, secretRef: {name: sops-age}}"
	heldByGit     = "  annotations: {pilotlight.sh/rehearsal: hold}\nspec:"
	rehearsalMail = `---
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Provider
metadata: {name: chat, namespace: shop}
spec: {type: slack, secretRef: {name: env}}
---
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata: {name: chat, namespace: shop}
spec:
  providerRef: {name: chat}
  eventSources: [{kind: Kustomization, name: "*"}]
`
	rehearsalAutomation = `---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageUpdateAutomation
metadata: {name: bump, namespace: flux-system}
spec:
  interval: 1m
  sourceRef: {kind: GitRepository, name: flux-system}
`
	rehearsalTokenUser = `---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: token, namespace: flux-system}
spec:
  interval: 1h
  targetNamespace: token
  install: {createNamespace: true}
  chartRef: {kind: OCIRepository, name: app, namespace: shop}
  valuesFrom: [{kind: Secret, name: flux-system, valuesKey: password, targetPath: image.tag}]
`
	rehearsalSet = `---
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: sites, namespace: flux-system}
spec:
  resources:
    - apiVersion: v1
      kind: Secret
      metadata:
        name: copy
        namespace: default
        annotations: {fluxcd.controlplane.io/copyFrom: flux-system/flux-system}
    - apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata: {name: remote, namespace: flux-system}
      spec:
        interval: 10m
        path: ./remote
        prune: true
        sourceRef: {kind: GitRepository, name: flux-system}
        kubeConfig: {secretRef: {name: garage}}
`
)

// shopYAML gets one secret by valuesFrom, and another by substitution.
func (w world) shopYAML() string {
	return namespaceYAML("shop") + fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: app, namespace: shop}
spec:
  interval: 1h
  url: oci://%s/charts/app
  ref: {tag: 1.0.0}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: shop, namespace: shop}
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: app}
  valuesFrom: [{kind: Secret, name: env, valuesKey: token, targetPath: image.tag}]
  values: {secretName: env}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {host: "shop.${DOMAIN}", version: one}
`, w.Getenv("LAB_REGISTRY"))
}

func hold(manifest string) string { return strings.Replace(manifest, "spec:", heldByGit, 1) }

// drilled is a rehearsal's JSON, with its lists as text.
type drilled struct {
	*bootstrap.Rehearsal
	up, held, notProven, error string
}

func (w world) rehearse(code int, args ...string) drilled {
	w.t.Helper()
	result := w.recoverCommand(append([]string{"--rehearse", "-o", "json"}, args...)...).Env(w.netBirdKey()).Expect(code)
	parsed := w.outcome(result)
	if parsed.Rehearsal == nil || parsed.Ready != (code == 0) || parsed.Commit != "" || parsed.Rehearsal.Seconds <= 0 {
		w.t.Fatalf("this is not the outcome of a rehearsal: %s", result)
	}
	lines := func(list []bootstrap.Rehearsed) (text string) {
		for _, each := range list {
			text += each.String() + ": " + each.Reason + "\n"
		}
		return text
	}
	return drilled{parsed.Rehearsal, lines(parsed.Rehearsal.Up), lines(parsed.Rehearsal.Held), lines(parsed.Rehearsal.NotProven), parsed.Error}
}

// everWritten lists the namespaces in which anyone has tried to write a Deployment.
func (w world) everWritten() []string {
	var namespaces []string
	for _, request := range w.Requests("") {
		if request.IsWrite() && request.Object.Resource == "deployments" {
			namespaces = append(namespaces, request.Object.Namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// holdsNoSecret reads all that a workload could, Helm's storage aside.
func (w world) holdsNoSecret(values ...string) {
	w.t.Helper()
	all := w.Kubectl("get", "secrets,configmaps,deployments,pods,helmreleases,kustomizations", "-A", "-o", "json")
	all += w.Kubectl("get", "secrets", "-A", "-o", `go-template={{range .items}}{{range .data}}{{base64decode .}}{{end}}{{end}}`)
	for _, value := range values {
		if strings.Contains(all, value) {
			w.t.Errorf("the cluster holds the secret that starts with %.8s", value)
		}
	}
}

// TestRehearsal drills one repository, whose real cluster is lost, again and again.
func TestRehearsal(t *testing.T) {
	w := start(t)
	w.EnforceNetworkPolicies()
	key := w.newAgeKey()
	withKey := "--age-key-file=" + key.file
	const settings = "shop/shop.yaml"
	applied := func(w world, commit, version string) {
		w.t.Helper()
		w.contains(w.get("flux-system", "kustomization/flux-system", ".status.lastAppliedRevision"), commit)
		w.equal("the version in the cluster", w.get("shop", "configmap/settings", ".data.version"), version)
	}

	w.up(withKey, "--wait=none", "--components-extra=image-reflector-controller,image-automation-controller").Env(w.netBirdKey()).Expect(0)
	w.Wipe()

	encoded := base64.StdEncoding.EncodeToString([]byte(realValue))
	main := w.Repo.Commit(t, "Add the applications", files{
		"clusters/home/vars.sops.yaml": w.encrypt(key.recipient, secretYAML("flux-system", "vars", "DOMAIN", realValue)),
		"clusters/home/apps.yaml":      syncYAML("flux-system", "apps", "apps"),
		"apps/all.yaml": rehearsalSet + rehearsalTokenUser + "---\n" + secretYAML("flux-system", "garage", "value", realValue) +
			syncYAML("flux-system", "shop", "shop", decrypts, "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}") +
			syncYAML("flux-system", "images", "images", "wait: true") +
			syncYAML("flux-system", "storage", "storage", "wait: true") +
			syncYAML("flux-system", "photos", "photos", "dependsOn: [{name: storage}]"),
		settings:             w.shopYAML() + rehearsalMail,
		"shop/env.sops.yaml": w.encrypt(key.recipient, "apiVersion: v1\nkind: Secret\nmetadata: {name: env, namespace: shop}\ndata: {token: "+encoded+"}\n"),
		"shop/plain.yaml":    secretYAML("shop", "plain", "values.yaml", "password: "+realValue),
		"images/bump.yaml":   rehearsalAutomation,
		"storage/nas.yaml":   hold(syncYAML("flux-system", "nas", "nas")),
		"nas/all.yaml":       workloadYAML("nas") + syncYAML("flux-system", "backup", "backup"),
		"backup/web.yaml":    workloadYAML("backup"),
		"photos/web.yaml":    workloadYAML("photos"),
		"remote/web.yaml":    workloadYAML("remote"),
	})
	// propose makes a commit that only ref leads to.
	propose := func(ref string, changes files) string {
		commit := w.Repo.Commit(t, "Propose a change", changes)
		w.Repo.Git(t, "update-ref", ref, commit)
		w.Repo.Git(t, "update-ref", "refs/heads/main", main)
		return commit
	}
	version := func(name string) files {
		return files{settings: strings.Replace(w.shopYAML(), "version: one", "version: "+name, 1) + rehearsalMail}
	}
	branch := propose("refs/heads/next", version("two"))
	pull := propose("refs/pull/7/head", version("three"))
	w.Repo.Git(t, "update-ref", "refs/heads/proposal", strings.TrimSpace(w.Repo.Git(t, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit-tree", "-p", pull, "-m", "Go on", main+"^{tree}")))
	propose("refs/heads/faulty", files{
		// Only the API server finds the first, and a hold hides the second from it.
		"shop/notes.yaml":  "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: Notes, namespace: shop}\n",
		"nas/by-hand.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: notes, namespace: made-by-hand}\n",
	})
	propose("refs/heads/idle", files{
		"clusters/home/apps.yaml":                hold(syncYAML("flux-system", "apps", "apps")),
		"clusters/home/addons/netbird/sync.yaml": hold(w.Repo.Read(t, "clusters/home/addons/netbird/sync.yaml")),
	})

	refs, netBirdCalls := w.Repo.Git(t, "for-each-ref"), len(w.NetBird.Requests())
	var otherGitCalls atomic.Int32
	w.Git.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(answer http.ResponseWriter, request *http.Request) {
			if !strings.Contains(request.URL.String(), "git-upload-pack") {
				otherGitCalls.Add(1)
			}
			next.ServeHTTP(answer, request)
		})
	})

	w.step("without the key, it runs on placeholders and holds the rest", func(w world) {
		drill := w.rehearse(0, "--create-repository", "--deploy-key")
		w.equal("the commit", drill.Commit, main)
		requests := w.Requests("pilotlight")
		requests = requests[slices.IndexFunc(requests, func(r lab.Request) bool { return r.IsWrite() && r.Object.Resource == "mutatingadmissionpolicies" }):]
		proof := slices.IndexFunc(requests, func(r lab.Request) bool {
			return r.Object.Resource == "pods" && r.Response.Code == http.StatusUnprocessableEntity
		})
		if proof < 0 || slices.ContainsFunc(requests[:proof], func(r lab.Request) bool {
			return r.IsWrite() && slices.Contains([]string{"secrets", "deployments", "fluxinstances"}, r.Object.Resource)
		}) {
			w.t.Errorf("the policies were not seen to be in force first: %v", requests)
		}
		applied(w, main, "one")
		w.contains(drill.up, "HelmRelease shop/shop", "Kustomization flux-system/shop", "HelmRelease netbird/netbird-operator", "ResourceSet flux-system/sites")
		w.contains(drill.held,
			"Kustomization flux-system/nas: git asks", "Kustomization flux-system/storage: waits for Kustomization flux-system/nas",
			"Kustomization flux-system/photos: waits for Kustomization flux-system/storage", "Kustomization flux-system/remote: it applies to another cluster",
			"HelmRelease flux-system/token: it would use a credential", "ImageUpdateAutomation flux-system/bump: it would push",
			"Kustomization flux-system/images: waits for ImageUpdateAutomation", "Alert shop/chat", "Provider shop/chat")
		w.contains(drill.notProven, "shop/env.sops.yaml: it needs the age key", "api-key.sops.yaml", "vars.sops.yaml")
		w.equal("the workloads that were ever applied", w.everWritten(), []string{"flux-system", "netbird", "shop"})
		w.equal("the automation, at its first generation", w.get("flux-system", "imageupdateautomation/bump", ".spec.suspend}{.metadata.generation"), "true1")
		w.equal("what substitution gave", w.get("shop", "configmap/settings", ".data.host"), "shop."+rehearsal.Placeholder)
		w.contains(w.get("shop", "deployment/shop", ".spec.template.spec.containers[0].image"), rehearsal.Placeholder)
		w.equal("a copy of Flux's credential", w.secret("default", "copy")["password"], rehearsal.Placeholder)
		w.holdsNoSecret(realValue)
		w.contains(w.Command("kubectl", "run", "web", "-n", "flux-system", "--image=web",
			`--overrides={"spec":{"volumes":[{"name":"git","secret":{"secretName":"flux-system"}}]}}`).Expect(1).Stderr, "gives no Pod the credentials")
		w.Command("test", "!", "-e", w.Getenv("SOPS_AGE_KEY_FILE")).Expect(0)
	})

	w.step("with the key, a second run proves it and writes nothing", func(w world) {
		w.untouched(w.recoverCommand("--rehearse", withKey), 0, "passed after", "9 held, 0 not proven", "opens 3 encrypted files")
	})

	w.step("a branch, with one object released", func(w world) {
		drill := w.rehearse(0, withKey, "--ref=next", "--include=kustomization/flux-system/nas")
		applied(w, branch, "two")
		w.contains(drill.up, "Kustomization flux-system/nas")
		w.contains(drill.held, "Kustomization flux-system/backup: only its parent is included")
		w.lacks(strings.Join(w.everWritten(), " "), "backup", "remote", "token")
		w.contains(strings.Join(w.everWritten(), " "), "nas")
		w.holdsNoSecret(realValue, w.NetBird.Token, "AGE-SECRET-KEY")
	})

	w.step("a pull request, with one real Secret", func(w world) {
		w.equal("the commit", w.rehearse(0, withKey, "--ref=refs/pull/7/head", "--include=Secret/shop/plain").Commit, pull)
		applied(w, pull, "three")
		w.equal("the included Secret", w.secret("shop", "plain")["values.yaml"], "password: "+realValue)
	})

	w.step("a commit, and the Secret is taken back", func(w world) {
		w.equal("the commit", w.rehearse(0, "--ref="+branch[:10]).Commit, branch)
		applied(w, branch, "two")
		w.holdsNoSecret(realValue)
	})

	w.step("a cold-start fault fails", func(w world) {
		drill := w.rehearse(4, "--ref=faulty")
		w.contains(drill.error, "Kustomization flux-system/shop is not ready", `"Notes" is invalid`, "made-by-hand")
		w.equal("the number of causes", len(drill.Failed), 2)
	})

	w.step("a drill that proves nothing fails", func(w world) {
		w.contains(w.rehearse(4, "--ref=idle").error, "proved nothing")
	})

	w.equal("git's refs", w.Repo.Git(t, "for-each-ref"), refs)
	w.equal("calls to NetBird", len(w.NetBird.Requests()), netBirdCalls)
	w.equal("calls to the git host that are no fetch", otherGitCalls.Load(), int32(0))
}
