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

func TestSmokeScript(t *testing.T) {
	w := start(t)
	w.contains(w.Command(lab.Root()+"/scripts/smoke.sh").Env(w.netBirdKey()).Expect(0).Stdout, "smoke test passed")
}

// As a Windows editor saves it.
const instanceValues = "\ufeff# Our Flux\r\ninstance:\r\n  components: [source-controller, kustomize-controller, helm-controller, image-reflector-controller]\r\n" +
	"  commonMetadata:\r\n    labels: {owner: \"yes\"}\r\n" +
	"  kustomize:\r\n    patches:\r\n      - target: {kind: Deployment}\r\n        patch: |\r\n" +
	"          - {op: add, path: /spec/template/spec/priorityClassName, value: system-cluster-critical}\r\n\r\n"

func TestFirstRunAndRebuild(t *testing.T) {
	w := start(t)
	w.contains(w.Command("pilotlight", "check", "--url="+w.Repo.URL).Expect(2).Stderr, "main is empty\n", "found no cluster")
	const sopsConfig = "# Talos first\ncreation_rules:\n  - path_regex: talos/.*  # keep\n    pgp: ABCDEF\n"
	w.Repo.Commit(t, "Start", files{"README.md": "fleet\n", ".sops.yaml": sopsConfig})
	w.Apply("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: flux-system\n  labels: {team: home}\n")
	w.Kubectl("annotate", "namespace/flux-system", "note=mine")
	values, keyFile := w.file("välues file.yaml", instanceValues), w.Getenv("SOPS_AGE_KEY_FILE")
	token, netBirdKey := w.Getenv("PILOTLIGHT_GIT_TOKEN"), w.Getenv("LAB_NETBIRD_API_KEY")
	first := func(w world, args ...string) *lab.Command {
		return w.up(append(args, "--verbose", "--instance-values", values, "--netbird-api-key-file", "-")...).Stdin(netBirdKey + "\r\n")
	}
	var output string
	record := func(result lab.Result) lab.Result {
		output += result.Stdout + result.Stderr
		return result
	}

	w.step("bad input is refused before anything is written", func(w world) {
		deadCluster := regexp.MustCompile(`server: \S+`).ReplaceAllString(w.read(w.Getenv("KUBECONFIG")), "server: https://127.0.0.1:1")
		oldCluster := w.Proxy(lab.ReportVersion("v1.30.4+k3s1"))
		record(w.untouched(w.up("--kubeconfig", w.file("config", deadCluster)), 1, "127.0.0.1:1", "hint:"))
		record(w.untouched(w.up().Env("PILOTLIGHT_GIT_TOKEN="+w.Git.NewToken(gitserver.None)), 3, "reject", "hint:"))
		record(w.untouched(w.up().Env("PILOTLIGHT_GIT_TOKEN="+w.Git.NewToken(gitserver.ReadOnly)), 3, "--no-commit"))
		record(w.untouched(w.up("--operator-chart", w.Registry.ChartURL("no-such-chart")), 3, "no-such-chart", "hint:"))
		record(w.untouched(w.up("--operator-chart", w.Registry.ChartURL("app"), "--operator-version=1.0.0"), 3, "does not install"))
		record(w.untouched(w.up("--branch", "mian"), 3, "branches: main"))
		record(w.untouched(w.up("--version", "2.11.0"), 3, "--operator-version"))
		record(w.untouched(w.up().Env("NB_API_KEY=nbp_"+strings.Repeat("0", 30)+"2C8GjS"), 3, w.Getenv("PILOTLIGHT_NETBIRD_MANAGEMENT_URL"), "rejects"))

		together := w.up("--kubeconfig", oldCluster, "--operator-version", "0.99.0", "-o", "json")
		refused := w.outcome(record(w.untouched(together, 3)))
		w.contains(refused.Error, "needs Kubernetes 1.33", "1.30.4", "0.99.0")
		w.equal("changes", refused.summary(), []string{})
	})

	var planned []string
	w.step("a dry run shows the plan and writes nothing", func(w world) {
		record(w.untouched(first(w, "--dry-run"), 0, "create FluxInstance flux-system/flux", "+password: ***", "+kind: HelmRelease"))
		planned = w.outcome(record(w.untouched(first(w, "--dry-run", "-o", "json"), 0))).summary()
		if _, err := os.Stat(keyFile); err == nil {
			w.t.Error("a key was saved")
		}
	})

	w.step("the first run does what was planned", func(w world) {
		result := record(first(w, "-o", "json").Expect(0))
		done := w.outcome(result)
		w.equal("changes", done.summary(), planned)
		w.equal("commit and readiness", []any{done.Commit, done.Ready, len(w.Repo.Log(w.t))}, []any{w.Repo.Head(w.t), true, 2})
		w.contains(result.Stderr, "back up", keyFile)
		if info, err := os.Stat(keyFile); err != nil || info.Mode().Perm() != 0o600 {
			w.t.Errorf("the key file: %v, %v", info, err)
		}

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
		w.contains(w.Repo.Read(w.t, ".sops.yaml"), sopsConfig, "^clusters/home/")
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

	w.step("the wrong cluster is refused", func(w world) {
		record(w.untouched(w.up("--path", `clusters\lab`), 3, "context lab", "path clusters/home", "path clusters/lab"))
		other := w.Git.NewRepo(w.t, "home/other")
		record(w.untouched(w.up("--url", other.URL), 3, w.Repo.URL, other.URL))
		w.equal("the other repository's head", other.Head(w.t), "")
		w.equal("workloads", w.uids("shop"), workload)
	})

	key := w.read(keyFile)
	w.step("a rebuild without the right key is refused", func(w world) {
		w.Wipe()
		if err := os.Remove(keyFile); err != nil {
			w.t.Fatal(err)
		}
		wanted, wrong := regexp.MustCompile(`age1\w+`).FindString(key), w.newAgeKey()
		record(w.untouched(w.recoverCommand(), 3, "no age key", "api-key.sops.yaml", wanted))
		record(w.untouched(w.recoverCommand("--age-key-file", wrong.file), 3, "api-key.sops.yaml", wanted, wrong.recipient))
		record(w.untouched(w.recoverCommand("--age-key-file", wrong.file, "--dry-run"), 3, "create FluxInstance", "does not open"))
		if _, err := os.Stat(keyFile); err == nil {
			w.t.Error("a new key was generated")
		}
	})

	w.step("the repository, a read-only token and the key rebuild the cluster", func(w world) {
		personal := w.newAgeKey()
		keys := w.file("keys.txt", personal.text+key)
		readOnly := "PILOTLIGHT_GIT_TOKEN=" + w.Git.NewToken(gitserver.ReadOnly)
		rebuilt := w.outcome(record(w.recoverCommand("--age-key-file", keys, "-o", "json").Env(readOnly).Expect(0)))
		w.equal("commit", rebuilt.Commit, "")
		w.equal("NetBird Secret", w.secret("netbird", "netbird-mgmt-api-key"), map[string]string{"NB_API_KEY": netBirdKey})
		w.contains(w.get("flux-system", "deployment/flux-operator", "..args"), "--log-level=debug")
		w.equal("revisions of the operator's Pod", w.get("flux-system", "deployment/flux-operator", `.metadata.annotations.deployment\.kubernetes\.io/revision`), "1")
		w.contains(w.uids("shop"), "Deployment/web")
		stored := w.secret("flux-system", "sops-age")
		w.equal("entries", slices.Collect(maps.Keys(stored)), []string{"age.agekey"})
		w.lacks(stored["age.agekey"], privateKeyIn(personal.text))
	})

	w.step("no secret was shown or committed", func(w world) {
		for _, secret := range []string{token, netBirdKey, privateKeyIn(key)} {
			w.lacks(output+w.Repo.Objects(w.t), secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	})
}

func privateKeyIn(keyFile string) string {
	return regexp.MustCompile(`AGE-SECRET-KEY-\w+`).FindString(keyFile)
}
