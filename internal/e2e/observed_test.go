//go:build lab

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// appOf is a Deployment with a probe, and with more of its metadata and container.
func appOf(name, tag, metadata, container string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: default, %[3]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
        - {name: app, image: "registry.example.com/app:%[2]s", readinessProbe: {tcpSocket: {port: 80}}, %[4]s}
`, name, tag, metadata, container)
}

// TestSuccessIsObserved holds what up, status and secrets set say against what runs.
func TestSuccessIsObserved(t *testing.T) {
	w := start(t)
	const (
		decrypts = "decryption: {provider: sops, secretRef: {name: sops-age}}, "
		fromVars = "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"
		readsDB  = "env: [{name: DB, valueFrom: {secretKeyRef: {name: db, key: %s}}}]"
	)
	w.up().Expect(0)
	recipient := regexp.MustCompile(`age1\w+`).FindString(w.read(w.Getenv("SOPS_AGE_KEY_FILE")))
	secretOf := func(namespace, name, data string) string {
		return w.encrypt(recipient, fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: %s}\nstringData: {%s}\n", name, namespace, data))
	}
	set := func(w world, secret, key, value string, args ...string) *lab.Command {
		return w.Command("pilotlight", append([]string{"secrets", "set", secret, key, "--timeout=3m", "--from-file", w.file("value", value)}, args...)...)
	}
	generation := func(w world, name string) string { return w.get("default", "deployment/"+name, ".metadata.generation") }
	greeting := func(w world) string {
		return w.get("default", "deployment/greeter", ".spec.template.spec.containers[0].env[0].value")
	}

	w.step("up names the commit that it had Flux apply", func(w world) {
		head := w.Repo.Commit(w.t, "Add apps", files{
			caseFile: syncOf("shop", decrypts) + syncOf("greeter", fromVars) +
				strings.Replace(w.releaseOfApp("chart", "1.0.0", "{}"), "  values:", "  valuesFrom: [{kind: Secret, name: values}]\n  install: {disableWait: true}\n  upgrade: {disableWait: true}\n  values:", 1),
			"clusters/home/vars.sops.yaml":   secretOf("flux-system", "vars", "GREETING: first-value"),
			"clusters/home/values.sops.yaml": secretOf("flux-system", "values", `values.yaml: "replicas: 1"`),
			"apps/shop/db.sops.yaml":         secretOf("default", "db", "user: shopkeeper, password: first-value"),
			"apps/shop/apps.yaml":            appOf("shop", "1", "", fmt.Sprintf(readsDB, "password")) + appOf("audit", "1", "", fmt.Sprintf(readsDB, "user")),
			"apps/shop/claim.yaml": `{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}},
  metadata: {name: data, namespace: default, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}}`,
			"apps/greeter/apps.yaml": strings.Replace(appOf("greeter", "1", "", "env: [{name: GREETING, value: HERE}]"), "HERE", `"${GREETING}"`, 1),
		})
		w.contains(w.untouched(w.Command("pilotlight", "status"), 4).Stdout, "The branch is ahead, at "+head[:8])
		applied := w.up().Expect(0).Stdout
		w.contains(applied, "The cluster is ready at commit "+head[:8])
		w.lacks(applied, "Nothing to change")
		w.untouched(w.up(), 0, "Nothing to change. The cluster is ready at commit "+head[:8])
		w.equal("the commit of up", w.outcome(w.up("-o", "json").Expect(0)).AppliedCommit, head)
		w.equal("the commit of status", w.statusOf(0).AppliedCommit, head)
	})
	w.step("up sees a variable through that was committed by hand", func(w world) {
		w.Repo.Commit(w.t, "Change a variable", files{"clusters/home/vars.sops.yaml": secretOf("flux-system", "vars", "GREETING: second-value")})
		w.up().Expect(0)
		w.equal("the variable", greeting(w), "second-value")
		w.untouched(w.up(), 0)
	})
	w.step("a waived workload and a claim that has left git are listed", func(w world) {
		w.Repo.Remove(w.t, "Drop the claim", "apps/shop/claim.yaml")
		w.Repo.Commit(w.t, "Add a tuner", files{"apps/shop/tuner.yaml": appOf("tuner", "crash", "annotations: {"+report.OptionalAnnotation+": plug it in}", "")})
		w.up().Expect(0)
		w.await("default", "pod", `.items[?(@.metadata.labels.app=="tuner")].status.containerStatuses[0].restartCount`, "1")
		w.untouched(w.up(), 0, "warning: the optional Deployment default/tuner is not up", "keeps crashing", "hint: plug it in")
		w.equal("the claims", w.statusOf(0).OrphanedClaims, []report.Ref{{Kind: "PersistentVolumeClaim", Namespace: "default", Name: "data"}})
	})
	w.step("a broken workload counts without wait", func(w world) {
		w.Repo.Commit(w.t, "Add a broken app", files{"apps/shop/broken.yaml": appOf("broken", "missing", "", "")})
		w.blames(w.up, "Kustomization flux-system/shop", "cannot pull registry.example.com/app:missing")
	})
	w.step("a Secret's readers are restarted once, beside the broken app", func(w world) {
		w.contains(set(w, "default/db", "password", "second-value").Expect(0).Stdout, "update Deployment default/shop", "Applied and ready")
		w.untouched(set(w, "default/db", "password", "second-value"), 0, "Nothing to commit")

		set(w, "default/db", "password", "third-value", "--no-restart").Expect(0)
		w.equal("the value", w.secret("default", "db")["password"], "third-value")
		w.equal("the reader's generation, after Flux has applied it again", generation(w, "shop"), "2")

		// That is also what an interruption after the push leaves.
		set(w, "default/db", "password", "third-value").Expect(0)
		w.equal("generations", []string{generation(w, "shop"), generation(w, "audit")}, []string{"3", "1"})
	})
	w.step("a value that has drifted is put back", func(w world) {
		w.Kubectl("patch", "secret/db", "--type=merge", "-p", `{"stringData":{"password":"by-hand"}}`)
		set(w, "default/db", "password", "third-value").Expect(0)
		w.equal("the value", w.secret("default", "db")["password"], "third-value")
	})
	w.step("a variable and a Helm value reach their users", func(w world) {
		set(w, "flux-system/vars", "GREETING", "third-value").Expect(0)
		w.equal("the variable", greeting(w), "third-value")
		w.untouched(set(w, "flux-system/vars", "GREETING", "third-value"), 0)

		set(w, "flux-system/values", "values.yaml", "replicas: 2").Expect(0)
		w.equal("the release's pods", w.get("flux-system", "deployment/chart", ".status.readyReplicas"), "2")
		w.untouched(set(w, "flux-system/values", "values.yaml", "replicas: 2"), 0)
		w.contains(set(w, "flux-system/values", "values.yaml", "image: {tag: missing}").Expect(4).Stderr, "HelmRelease flux-system/chart is not ready", "cannot pull")
		set(w, "flux-system/values", "values.yaml", "replicas: 1").Expect(0)
	})
	w.step("a Secret that a chart makes of a changed value restarts its reader", func(w world) {
		err := w.Registry.PushChart("login", "1.0.0", map[string]string{"templates/all.yaml": appOf("login", "1", "", "envFrom: [{secretRef: {name: login}}]") +
			"---\napiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: default}\nstringData:\n  word: {{ .Values.word }}\n"})
		if err != nil {
			w.t.Fatal(err)
		}
		w.Repo.Commit(w.t, "Add a login", files{"clusters/home/login.yaml": strings.NewReplacer("chart: app", "chart: login",
			"  values:", "  valuesFrom: [{kind: Secret, name: values, valuesKey: word, targetPath: word, optional: true}]\n  values:").
			Replace(w.releaseOfApp("login", "1.0.0", "{}"))})
		w.up("--wait=flux").Expect(0)
		w.await("flux-system", "helmrelease/login", readyStatus, "True")
		set(w, "flux-system/values", "word", "second-value").Expect(0)
		w.untouched(set(w, "flux-system/values", "word", "second-value"), 0)
		w.equal("the value and the reader's generation", []string{w.secret("default", "login")["word"], generation(w, "login")}, []string{"second-value", "2"})
	})
	w.step("a value that Flux leaves out is no success", func(w world) {
		w.Repo.Commit(w.t, "Ignore a key", files{
			"clusters/home/kept.yaml":  syncOf("kept", decrypts+"ignore: [{paths: [/data/key]}]"),
			"apps/kept/kept.sops.yaml": secretOf("default", "kept", "key: first-value"),
		})
		w.up("--wait=flux").Expect(0)
		w.await("flux-system", "kustomization/kept", readyStatus, "True")
		w.contains(set(w, "default/kept", "key", "second-value").Expect(4).Stderr, "Secret default/kept does not hold git's value")
	})
	w.step("Flux's message loses the value that it quotes", func(w world) {
		w.Repo.Remove(w.t, "Drop the broken app", "apps/shop/broken.yaml")
		for value, part := range map[string]string{"*Zebra7Quartz9": "Zebra7Quartz9", "73914628": "3914628"} {
			w.Repo.Commit(w.t, "Break a variable", files{"clusters/home/vars.sops.yaml": secretOf("flux-system", "vars", fmt.Sprintf("GREETING: %q", value))})
			results := []lab.Result{w.up("-o", "json").Expect(4), w.Command("pilotlight", "status").Expect(4), w.Command("pilotlight", "status", "-o", "json").Expect(4)}
			w.contains(w.get("flux-system", "kustomization/greeter", `.status.conditions[?(@.type=="Ready")].message`), part)
			for _, result := range results {
				w.contains(result.Stdout, "***")
				w.lacks(result.Stdout+result.Stderr, part)
			}
		}
		set(w, "flux-system/vars", "GREETING", "mended").Expect(0)
	})
	waitThroughTrouble(w)
	w.step("status asks the git host, if it can", func(w world) {
		w.Git.Stop()
		w.untouched(w.Command("pilotlight", "status"), 0, "could not be asked")
		if err := w.Git.Start(); err != nil {
			w.t.Fatal(err)
		}
		w.Kubectl("-n", "flux-system", "patch", "secret/flux-system", "--type=merge", "-p", `{"stringData":{"password":"a-revoked-token"}}`)
		w.untouched(w.Command("pilotlight", "status"), 4, "refuses the credential", "--flux-token-file")
	})
}
