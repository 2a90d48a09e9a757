//go:build lab

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	sopsDecryption = "decryption: {provider: sops, secretRef: {name: sops-age}}"
	asAdmin        = "serviceAccountName: kustomize-controller"
)

func (w world) secretsCommand(verb string, args ...string) *lab.Command {
	return w.Command("pilotlight", append([]string{"secrets", verb, "--timeout=5m"}, args...)...)
}

// keysHeld gives the public keys of what a namespace's sops-age holds.
func (w world) keysHeld(namespace string) []string {
	w.t.Helper()
	return w.keyringIn(namespace).Recipients()
}

func (w world) keyringIn(namespace string) secrets.Keyring {
	w.t.Helper()
	values := w.secret(namespace, "sops-age")
	var all secrets.Keyring
	for _, name := range slices.Sorted(maps.Keys(values)) {
		keys, err := secrets.ParseKeyring(name, []byte(values[name]))
		if err != nil || !strings.HasSuffix(name, ".agekey") {
			w.t.Fatalf("Flux cannot load %s of %s/sops-age: %v", name, namespace, err)
		}
		all = all.Merge(keys)
	}
	return all
}

// openWithSops has the real sops program decrypt a committed file with one key.
func (w world) openWithSops(keyFile, name string) lab.Result {
	w.t.Helper()
	return w.Command("sops", "decrypt", w.file(filepath.Base(name), w.Repo.Read(w.t, name))).Env("SOPS_AGE_KEY_FILE=" + keyFile).Run()
}

func (w world) listSecrets(args ...string) []bootstrap.SecretFile {
	w.t.Helper()
	var listed struct{ Files []bootstrap.SecretFile }
	result := w.Command("pilotlight", append([]string{"secrets", "list", "-o", "json"}, args...)...).Env("KUBECONFIG=/nonexistent").Expect(0)
	if err := json.Unmarshal([]byte(result.Stdout), &listed); err != nil || len(listed.Files) == 0 {
		w.t.Fatalf("%v in %s", err, result)
	}
	return listed.Files
}

// TestSecretsForTheLifeOfACluster sets Secrets in a repository without NetBird,
// loses the key, rotates it, rebuilds the cluster and locks it down.
func TestSecretsForTheLifeOfACluster(t *testing.T) {
	w := start(t)
	old, backup, next := w.newAgeKey(), w.newAgeKey(), w.newAgeKey()
	const dbFile, mediaFile, looseFile = "apps/db/secret.yaml", "media/login.yaml", "attic/router.env"
	both := old.recipient + "," + backup.recipient
	w.Repo.Commit(t, "Add the applications", files{
		"clusters/home/apps.yaml": syncYAML("flux-system", "apps", "apps", sopsDecryption, "postBuild: {substitute: {ZONE: example.com}}") +
			namespaceYAML("media") + syncYAML("media", "media", "media", sopsDecryption),
		"clusters/home/site.yaml":      syncYAML("flux-system", "site", "site", asAdmin, "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
		"clusters/home/vars.sops.yaml": w.encrypt(both, secretYAML("flux-system", "vars", "HOST", "shop.example.org")),
		"site/web.yaml":                "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web, namespace: default}\ndata:\n  host: ${HOST}\n",
		"apps/kustomization.yaml":      "resources:\n  - db/namespace.yaml\n  - db/secret.yaml\n",
		"apps/db/namespace.yaml":       namespaceYAML("db"),
		dbFile:                         w.encrypt(both, "# Read by the nightly backup too.\n"+secretYAML("db", "login", "host", "db.${ZONE}")),
		mediaFile:                      w.encrypt(both, secretYAML("media", "login", "password", "0123")),
		looseFile:                      w.Command("sops", "encrypt", "--age", both, w.file("router.env", "PIN=0042\n")).Expect(0).Stdout,
	})

	w.step("up keeps a backup key out of the cluster", func(w world) {
		w.up("--age-key-file", w.file("age.key", backup.text+old.text), "--age-recipient", backup.recipient).Expect(0)
		w.contains(w.Repo.Read(w.t, ".sops.yaml"), both)
		w.equal("keys", [][]string{w.keysHeld("flux-system"), w.keysHeld("media")}, [][]string{{old.recipient}, {old.recipient}})
		w.equal("the NetBird namespace", w.get("default", "namespace/netbird", ".metadata.name"), "")
		w.untouched(w.up("--age-key-file", backup.file), 0)
	})

	w.step("a lost key is exported", func(w world) {
		file := w.Getenv("SOPS_AGE_KEY_FILE")
		w.untouched(w.up(), 0, "secrets export-key")
		w.untouched(w.Command("pilotlight", "secrets", "export-key", file).Unset("PILOTLIGHT_URL"), 0, old.recipient)
		if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 || w.read(file) != old.text {
			w.t.Errorf("the key file: %v, %v", info, err)
		}
	})

	awkward := map[string]string{
		"binary": "\x00\xff\xfe\n", "number": "0123", "float": "1e3", "bool": "yes", "null": "~", "date": "2026-01-02",
		"yaml": "a: [1, 2]\nb: |\n  c\n", "variable": "${ZONE} $${ZONE} ${UNSET}", "spaces": " x \r\n",
	}
	wanted := map[string]map[string]string{
		"vpn/auth":    {"key": "hskey-0123456789"},
		"db/login":    {"host": "db.example.com", "user": "admin", "empty": ""},
		"db/extra":    {"token": "line one\nline two\n"},
		"hand/made":   {"first": "made-by-hand", "second": "by command"},
		"media/login": {"password": "0123"},
	}
	maps.Copy(wanted["db/login"], awkward)
	arrived := func(w world) {
		for name, values := range wanted {
			namespace, name, _ := strings.Cut(name, "/")
			w.equal("Secret "+name, w.secret(namespace, name), values)
		}
	}
	w.step("set commits where Flux applies it", func(w world) {
		set := func(args ...string) *lab.Command {
			return w.secretsCommand("set", append(args, "vpn/auth", "key")...).Stdin("hskey-0123456789\r\n")
		}
		w.equal("ready", w.outcome(set("-o", "json").Expect(0)).Ready, true)
		w.untouched(set(), 0)

		args := []string{"db/login", "--wait=none", "--from-env-file", w.file(".env", "\ufeff# Login\r\n\r\nexport user=admin\r\nempty=\r\n")}
		for key, value := range awkward {
			args = append(args, "--from-file", w.file(key, value))
		}
		w.secretsCommand("set", args...).Expect(0)
		w.untouched(w.secretsCommand("set", args...), 0)
		w.contains(w.openWithSops(backup.file, dbFile).Stdout, "# Read by the nightly backup too.", "db.${ZONE}")

		w.Kubectl("create", "namespace", "hand")
		w.Kubectl("label", "namespace", "hand", "team=home")
		w.Command("kubectl", "apply", "-f", "-").Stdin(`{apiVersion: v1, kind: Secret, stringData: {first: made-by-hand},
  metadata: {name: made, namespace: hand, labels: {team: home}, annotations: {note: keep me, hint: first is made-by-hand}}}`).Expect(0)
		w.secretsCommand("set", "hand/made", "second").Stdin("by command").Expect(0)
		w.secretsCommand("set", "db/extra", "token").Stdin("line one\nline two\n").Expect(0)
		w.contains(w.openWithSops(backup.file, "apps/db/extra.sops.yaml").Stdout, "line two")
		arrived(w)
		w.equal("the metadata made by hand", w.get("hand", "secret/made", ".metadata.labels.team}/{.metadata.annotations.note}/{.metadata.annotations.hint"), "home/keep me/first is made-by-hand")
		w.equal("a label made by hand", w.get("default", "namespace/hand", ".metadata.labels.team"), "home")

		w.contains(w.Command("pilotlight", "check", "-o", "json").Expect(0).Stdout, `"findings": []`)
		w.lacks(w.Repo.Objects(w.t), "hskey", "line one", "by command", "made-by-hand", "last-applied")
	})

	w.step("set takes for a type what the API server does", func(w world) {
		for _, c := range []struct{ kind, key, value string }{
			{"dockerconfigjson", ".dockerconfigjson", `{"auths": {}}`},
			{"dockerconfigjson", ".dockerconfigjson", "user:password"},
			{"dockercfg", ".dockercfg", "[]"},
			{"basic-auth", "password", "x"},
			{"basic-auth", "pass", "x"},
			{"ssh-auth", "identity", "x"},
			{"tls", "tls.crt", "x"},
			{"service-account-token", "token", "x"},
		} {
			kind := "--type=kubernetes.io/" + c.kind
			server := w.Command("kubectl", "create", "secret", "generic", "typed", "--dry-run=server", kind, "--from-literal", c.key+"="+c.value).Run()
			want := 2
			if server.Code == 0 {
				want = 0
			}
			w.secretsCommand("set", "default/typed", c.key, kind, "--dry-run").Stdin(c.value).Expect(want)
		}
	})

	w.step("a commit that the API server would not accept is refused", refuseWhatTheAPIServerWould)

	w.step("a long name can be checked out, and a later app brings its own Namespace", func(w world) {
		long := strings.Repeat("a", 246)
		w.secretsCommand("set", "vpn/"+long, "key", "--wait=none").Stdin("some-value").Expect(0)
		w.Command("git", "clone", "--quiet", w.Repo.Dir, w.t.TempDir()).Expect(0)
		w.Repo.Commit(w.t, "Add the VPN", files{"clusters/home/vpn.yaml": namespaceYAML("vpn") + "  labels: {team: home}\n"})
		w.up().Expect(0)
		w.equal("the app's label", w.get("", "namespace/vpn", ".metadata.labels.team"), "home")
		w.equal("the Secret", w.secret("vpn", long), map[string]string{"key": "some-value"})
	})

	rotate := func(w world, args ...string) *lab.Command {
		return w.secretsCommand("rotate", append(args, "--new-age-key-file", next.file)...)
	}
	w.step("rotate finishes what was begun by hand, and waits for the last user of the old key", func(w world) {
		w.Repo.Commit(w.t, "Use the new key", files{mediaFile: w.encrypt(next.recipient+","+backup.recipient, secretYAML("media", "login", "password", "0123"))})
		w.Kubectl("patch", "-n", "flux-system", "kustomization/apps", "--type=merge", "--field-manager=flux", "-p", `{"spec":{"suspend":true}}`)

		commits := len(w.Repo.Log(w.t))
		w.contains(rotate(w).Expect(0).Stderr, "flux-system/apps is suspended", "history still opens", w.Getenv("SOPS_AGE_KEY_FILE"))
		w.equal("keys", [][]string{w.keysHeld("flux-system"), w.keysHeld("media")}, slices.Repeat([][]string{{old.recipient, next.recipient}}, 2))

		w.Kubectl("patch", "-n", "flux-system", "kustomization/apps", "--type=merge", "--field-manager=flux", "-p", `{"spec":{"suspend":null}}`)
		w.contains(rotate(w, "-o", "json").Expect(0).Stdout, `"retired": true`, `"leftBehind": []`)
		w.equal("commits", len(w.Repo.Log(w.t)), commits+1)
		for _, namespace := range []string{"flux-system", "media"} {
			w.equal("sops-age", w.secret(namespace, "sops-age"), map[string]string{"age.agekey": next.text})
		}
		w.untouched(rotate(w), 0, "nothing is rotated")
		for _, file := range w.listSecrets() {
			w.equal("whether the old key opens "+file.File, file.Opens, false)
			w.equal("sops with the other keys", []int{w.openWithSops(next.file, file.File).Code, w.openWithSops(backup.file, file.File).Code}, []int{0, 0})
		}
		w.lacks(w.Repo.Read(w.t, ".sops.yaml"), old.recipient)
	})

	w.step("a wiped cluster refuses the old key and comes back with the new", func(w world) {
		w.Wipe()
		w.untouched(w.recoverCommand(), 3, "does not open", next.recipient)
		w.recoverCommand("--age-key-file", next.file).Expect(0)
		arrived(w)
	})

	w.step("multitenancy is turned on, and everything keeps working", func(w world) {
		w.Repo.Commit(w.t, "Give each Kustomization an account", files{"clusters/home/apps.yaml": syncYAML("flux-system", "apps", "apps", sopsDecryption, asAdmin, "postBuild: {substitute: {ZONE: example.com}}")})
		turnOnMultitenancy(w, next)
	})
}
