//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/testkeys"
	"github.com/pilotlight-sh/pilotlight/internal/repo/sealed"
)

// sealingKeys waits until the controller has made that many keys, and gives their names.
func (w world) sealingKeys(count int) (names []string) {
	w.t.Helper()
	w.Eventually("the keys of Sealed Secrets", func() error {
		names = strings.Fields(w.Kubectl("get", "secrets", "-n", "sealing", "-l", sealed.KeyLabel, "-o", "jsonpath={.items[*].metadata.name}"))
		if len(names) != count {
			return fmt.Errorf("they are %v", names)
		}
		return nil
	})
	return names
}

// The repository is that of `flux bootstrap`, and has never had an age key.
func TestAdoptedClusterComesBack(t *testing.T) {
	t.Parallel()
	w := world{lab.StartWithoutNetwork(t), t}
	const password, awkward = "made-by-hand-only", "a: ${B}\r\n\x7f\u0085 "
	pgp := testkeys.NewPGP(t, "")
	const decrypts = "decryption: {provider: sops, secretRef: {name: sops-gpg}}"
	w.Repo.Commit(t, "Bootstrap", files{
		".sops.yaml": "creation_rules:\n  - encrypted_regex: ^(data|stringData)$\n    pgp: " + pgp.Fingerprint + "\n",
		"clusters/home/flux-system/kustomization.yaml":   "resources: [gotk-components.yaml, gotk-sync.yaml]\n",
		"clusters/home/flux-system/gotk-components.yaml": w.ClassicFlux("v2.9.5"),
		"clusters/home/flux-system/gotk-sync.yaml": `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 1m, ref: {branch: main}, secretRef: {name: flux-system}, url: "` + w.Repo.URL + `"}
` + syncYAML("flux-system", "flux-system", "clusters/home"),
		"clusters/home/sync.yaml": syncYAML("flux-system", "platform", "platform", "wait: true") +
			syncYAML("flux-system", "apps", "apps", decrypts, "dependsOn: [{name: platform}]", "postBuild: {substituteFrom: [{kind: ConfigMap, name: zone, optional: true}]}"),
		"platform/sealing.yaml": namespaceYAML("sealing") + w.SealedSecrets("sealing"),
		"platform/cilium.yaml": `apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {namespace: kube-system, name: cilium}
spec: {interval: 1h, url: "` + w.Registry.ChartURL("cilium") + `", ref: {tag: 1.18.2}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {namespace: kube-system, name: cilium}
spec: {interval: 1h, chartRef: {kind: OCIRepository, name: cilium}}
`,
		"apps/login.yaml": pgp.Encrypt(t, secretYAML("default", "login", "password", "opened with PGP")),
	})
	w.up("--sops-pgp-key-file", w.file("cluster.asc", pgp.Private)).Expect(0)

	adopt := func(args ...string) *lab.Command {
		return w.Command("pilotlight", append([]string{"adopt"}, args...)...).Unset("PILOTLIGHT_URL")
	}
	sealWith := func(key, name string) string {
		return testkeys.SealingOf(t, w.secret("sealing", key)["tls.key"]).SealedSecret(t, "default", name)
	}
	firstKey := w.sealingKeys(1)[0]
	w.Kubectl("create", "namespace", "media")
	w.Kubectl("label", "namespace", "media", "pod-security.kubernetes.io/enforce=privileged")
	w.Kubectl("apply", "-f", w.file("claim.yaml", secretYAML("media", "claim", "token", password)))
	w.Kubectl("create", "configmap", "-n", "media", "settings", "--from-file=text="+w.file("text", awkward))
	w.Kubectl("create", "configmap", "-n", "flux-system", "zone", "--from-literal=ZONE=home.example.com")
	w.Kubectl("create", "deployment", "-n", "media", "scratch", "--image=registry.example.com/scratch:1")
	w.Repo.Commit(t, "Add what needs those", files{
		"apps/first.yaml": sealWith(firstKey, "first"),
		"apps/plex.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: plex, namespace: media}
spec:
  selector: {matchLabels: {app: plex}}
  template:
    metadata: {labels: {app: plex}}
    spec:
      containers: [{name: plex, image: "registry.example.com/plex:1", envFrom: [{secretRef: {name: claim}}], env: [{name: ZONE, value: "${ZONE}"}]}]
`,
	})
	w.up().Expect(0)
	w.await("default", "secret/first", ".metadata.name", "first")

	w.step("a dry run lists what a rebuild would lack, and nothing that a controller makes", func(w world) {
		var found bootstrap.AdoptResult
		if err := json.Unmarshal([]byte(w.untouched(adopt("--dry-run", "-o", "json"), 0).Stdout), &found); err != nil {
			w.t.Fatal(err)
		}
		var gaps []string
		for _, gap := range found.Gaps {
			gaps = append(gaps, string(gap.State)+" "+gap.String())
		}
		w.equal("gaps", gaps, []string{
			"chosen ConfigMap flux-system/zone", "chosen Secret flux-system/sops-gpg",
			"chosen Namespace media", "chosen ConfigMap media/settings", "manual Deployment media/scratch", "chosen Secret media/claim",
			"chosen Secret sealing/" + firstKey,
		})
	})

	w.step("adopt commits it encrypted, and Flux leaves the living objects alone", func(w world) {
		versions := func() string {
			return w.Kubectl("get", "-n", "media", "namespace/media", "secret/claim", "configmap/settings", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
		}
		before := versions()
		result := adopt().Expect(0)
		w.t.Log(result)
		w.contains(result.Stderr, "back up the new age key")
		w.lacks(result.Stdout+result.Stderr+fmt.Sprint(w.Repo.Files(w.t)), password, "home.example.com", "PRIVATE KEY")
		w.contains(w.Command("sops", "decrypt", w.file("zone.yaml", w.Repo.Read(w.t, "clusters/home/pilotlight-adopted/flux-system/configmap-zone.sops.yaml"))).Expect(0).Stdout, "home.example.com")

		w.equal("what up writes to apply the commit", w.outcome(w.up("-o", "json").Expect(0)).summary(), []string{})
		w.equal("the applied commit", w.get("flux-system", "kustomization/flux-system", ".status.lastAppliedRevision"), "main@sha1:"+w.Repo.Head(w.t))
		w.equal("the living objects' versions", versions(), before)
		w.untouched(adopt(), 0, "Nothing to commit.")
	})

	w.step("status notices a new key of Sealed Secrets", func(w world) {
		// A controller that starts with no active key makes one.
		w.Kubectl("delete", "deployment", "-n", "media", "scratch")
		w.Kubectl("label", "-n", "sealing", "secret/"+firstKey, "--overwrite", sealed.KeyLabel+"=paused")
		w.Kubectl("delete", "pods", "-n", "sealing", "--all")
		secondKey := slices.DeleteFunc(w.sealingKeys(2), func(name string) bool { return name == firstKey })[0]
		w.Kubectl("label", "-n", "sealing", "secret/"+firstKey, "--overwrite", sealed.KeyLabel+"=active")

		w.contains(w.Pilotlight("status").Stdout, "A rebuild would lack Secret sealing/"+secondKey+".", "pilotlight adopt")
		w.Repo.Commit(w.t, "Seal with the new key", files{"apps/second.yaml": sealWith(secondKey, "second")})
		adopt().Expect(0)
	})

	w.step("the wiped cluster comes back from git and the age key", func(w world) {
		keys, head := w.sealingKeys(2), w.Repo.Head(w.t)
		w.Wipe()
		w.equal("the node's readiness", w.get("default", "node/lab", readyStatus), "False")
		w.untouched(w.recoverCommand().Env("SOPS_AGE_KEY_FILE="+w.t.TempDir()+"/missing"), 3, "there is no age key")
		w.recoverCommand().Expect(0)

		w.equal("head", w.Repo.Head(w.t), head)
		w.equal("what Flux has opened with PGP", w.secret("default", "login")["password"], "opened with PGP")
		for _, name := range []string{"first", "second"} {
			w.await("default", "secret/"+name, ".metadata.name", name)
			w.equal("what the controller has unsealed", w.secret("default", name)["password"], "sealed password")
		}
		w.equal("the controller's keys", w.sealingKeys(2), keys)
		w.equal("the Secret", w.secret("media", "claim"), map[string]string{"token": password})
		w.equal("the ConfigMap", w.get("media", "configmap/settings", ".data.text"), awkward)
		w.equal("the Namespace's label", w.get("default", "namespace/media", `.metadata.labels.pod-security\.kubernetes\.io/enforce`), "privileged")
		w.equal("the application", w.get("media", "deployment/plex", ".status.readyReplicas} {..env[0].value"), "1 home.example.com")

		w.untouched(w.recoverCommand(), 0)
		w.untouched(adopt(), 0, "Nothing to adopt")
		w.lacks(w.Command("pilotlight", "status").Expect(0).Stdout, "A rebuild would lack")
	})
}
