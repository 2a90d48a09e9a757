//go:build lab

package e2e

import (
	"encoding/base64"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

// As a Windows editor saves it.
const instanceValues = "\ufeff# Our Flux\r\ninstance:\r\n  components: [source-controller, kustomize-controller, helm-controller, image-reflector-controller]\r\n" +
	"  commonMetadata:\r\n    labels: {owner: \"yes\"}\r\n" +
	"  kustomize:\r\n    patches:\r\n      - target: {kind: Deployment}\r\n        patch: |\r\n" +
	"          - {op: add, path: /spec/template/spec/priorityClassName, value: system-cluster-critical}\r\n\r\n"

func TestFirstRunAndRebuild(t *testing.T) {
	w := start(t)
	w.Repo.Commit(t, "Start", files{"README.md": "fleet\n"})
	w.Apply("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: flux-system\n  labels: {team: home}\n")
	w.Kubectl("annotate", "namespace/flux-system", "note=mine")
	values, keyFile := w.file("välues file.yaml", instanceValues), w.Getenv("SOPS_AGE_KEY_FILE")
	token, netBirdKey := w.Getenv("PILOTLIGHT_GIT_TOKEN"), w.Getenv("LAB_NETBIRD_API_KEY")
	first := func(w world, args ...string) *lab.Command {
		return w.up(append(args, "--verbose", "--operator-version=0.58.1", "--instance-values", values, "--netbird-api-key-file", "-")...).Stdin(netBirdKey + "\r\n")
	}
	var output string
	record := func(result lab.Result) lab.Result {
		output += result.Stdout + result.Stderr
		return result
	}

	var planned []string
	w.step("a dry run shows the plan and writes nothing", func(w world) {
		planned = w.outcome(record(w.untouched(first(w, "--dry-run", "-o", "json"), 0))).summary()
	})

	w.step("the first run does what was planned", func(w world) {
		result := record(first(w, "-o", "json").Expect(0))
		done := w.outcome(result)
		w.equal("changes", done.summary(), planned)
		w.equal("commit and readiness", []any{done.Commit, done.Ready, len(w.Repo.Log(w.t))}, []any{w.Repo.Head(w.t), true, 2})
		w.contains(result.Stderr, "back up", keyFile)

		for _, object := range []string{"fluxinstance/flux", "kustomization/flux-system", "helmrelease/flux-operator"} {
			w.await("flux-system", object, readyStatus, "True")
		}
		w.await("netbird", "helmrelease/netbird-operator", readyStatus, "True")
		w.equal("the namespace's own marks", w.get("", "namespace/flux-system", ".metadata.labels.team}{.metadata.annotations.note"), "homemine")
		w.equal("git Secret", w.secret("flux-system", "flux-system"),
			map[string]string{"username": "git", "password": token, "ca.crt": w.read(w.Getenv("PILOTLIGHT_CA_FILE"))})
		w.equal("NetBird Secret", w.secret("netbird", "netbird-mgmt-api-key"), map[string]string{"NB_API_KEY": netBirdKey})
		w.equal("revisions of the operator's Pod", w.get("flux-system", "deployment/flux-operator", `.metadata.annotations.deployment\.kubernetes\.io/revision`), "1")
		w.equal("the values file's patch", w.get("flux-system", "deployment/image-reflector-controller", ".spec.template.spec.priorityClassName"), "system-cluster-critical")
		w.equal("the root's patches", w.get("flux-system", "kustomization/flux-system", ".spec.deletionPolicy}/{.spec.decryption.secretRef.name"), "Orphan/sops-age")
		w.equal("NetBird's webhooks", w.Kubectl("get", "mutatingwebhookconfigurations", "-o", "jsonpath={..failurePolicy}"), "Ignore")
	})

	w.step("a second run writes nothing", func(w world) {
		again := w.outcome(record(w.untouched(first(w, "-o", "json"), 0)))
		w.equal("result", []any{again.summary(), again.Commit, again.Ready}, []any{[]string{}, "", true})
		// The cluster's own credential and key will do.
		record(w.untouched(w.recoverCommand().Unset("PILOTLIGHT_GIT_TOKEN", "PILOTLIGHT_CA_FILE", "SOPS_AGE_KEY_FILE"), 0, "no age key"))
	})

	var workload string
	w.step("a field that leaves git leaves the cluster", func(w world) {
		edited := strings.Replace(w.Repo.Read(w.t, instanceFile), "  commonMetadata:\n    labels:\n      owner: \"yes\"\n", "", 1)
		w.equal("before", w.get("flux-system", "fluxinstance/flux", ".spec.commonMetadata.labels.owner"), "yes")
		w.Repo.Commit(w.t, "Edit by hand", files{
			instanceFile:              edited,
			operatorFile:              w.Repo.Read(w.t, operatorFile) + "    logLevel: debug # by hand\n",
			"clusters/home/shop.yaml": workloadYAML("shop"),
		})
		record(w.recoverCommand().Expect(0))
		w.equal("after", w.get("flux-system", "fluxinstance/flux", ".spec.commonMetadata"), "")
		workload = w.uids("shop")
	})

	newKey := w.NetBird.NewToken("admin")
	w.step("an update reaches the cluster", func(w world) {
		record(w.up("--update").Env("NB_API_KEY=" + newKey).Expect(0))
		w.equal("key", w.secret("netbird", "netbird-mgmt-api-key")["NB_API_KEY"], newKey)
	})

	w.step("an upgrade moves the operator first, then Flux", func(w world) {
		before := w.Repo.Read(w.t, instanceFile)
		w.up("--update", "--version=2.9.5").Expect(0)
		log := w.Repo.Log(w.t)
		w.equal("commits", []string{log[1].Subject, log[0].Subject}, []string{"Set the Flux Operator's version to 0.59.0", "Set Flux's distribution.version to 2.9.5"})
		w.equal("the instance's file", w.Repo.Read(w.t, instanceFile), strings.Replace(before, "2.9.4", "2.9.5", 1))
		w.contains(w.get("flux-system", "fluxinstance/flux", ".status.lastAppliedRevision"), "v2.9.5@")
		w.contains(w.get("flux-system", "deployment/flux-operator", "..image"), ":v0.59.0")
		w.untouched(w.up("--update"), 0, "Flux manages the Flux Operator, at 0.59.0+")
		w.equal("workloads", w.uids("shop"), workload)
	})

	key := w.read(keyFile)

	w.step("the repository, a read-only token and the key rebuild the cluster", func(w world) {
		w.Wipe()
		w.succeeds(os.Remove(keyFile))
		personal := w.newAgeKey()
		keys := w.file("keys.txt", personal.text+key)
		readOnly := "PILOTLIGHT_GIT_TOKEN=" + w.Git.NewToken(gitserver.ReadOnly)
		rebuilt := w.outcome(record(w.recoverCommand("--age-key-file", keys, "-o", "json").Env(readOnly).Expect(0)))
		w.equal("commit", rebuilt.Commit, "")
		w.equal("NetBird Secret", w.secret("netbird", "netbird-mgmt-api-key"), map[string]string{"NB_API_KEY": newKey})
		w.contains(w.get("flux-system", "deployment/flux-operator", "..args"), "--log-level=debug")
		w.equal("revisions of the operator's Pod", w.get("flux-system", "deployment/flux-operator", `.metadata.annotations.deployment\.kubernetes\.io/revision`), "1")
		w.contains(w.uids("shop"), "Deployment/web")
		stored := w.secret("flux-system", "sops-age")
		w.equal("entries", slices.Collect(maps.Keys(stored)), []string{"age.agekey"})
		w.lacks(stored["age.agekey"], privateKeyIn(personal.text))
	})

	w.step("the smoke test that kind runs passes", func(w world) {
		w.contains(w.Command(lab.Root()+"/scripts/smoke.sh").Expect(0).Stdout, "smoke test passed")
	})

	w.step("no secret was shown or committed", func(w world) {
		for _, secret := range []string{token, netBirdKey, newKey, privateKeyIn(key)} {
			w.lacks(output+w.Repo.Objects(w.t), secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	})
}

func privateKeyIn(keyFile string) string {
	return regexp.MustCompile(`AGE-SECRET-KEY-\w+`).FindString(keyFile)
}
