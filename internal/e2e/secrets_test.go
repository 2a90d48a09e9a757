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
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const sopsDecryption = "decryption: {provider: sops, secretRef: {name: sops-age}}"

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
// loses the key, rotates it, and rebuilds the cluster.
func TestSecretsForTheLifeOfACluster(t *testing.T) {
	w := start(t)
	old, backup, spare, next := w.newAgeKey(), w.newAgeKey(), w.newAgeKey(), w.newAgeKey()
	const dbFile, mediaFile, looseFile = "apps/db/secret.yaml", "media/login.yaml", "attic/router.env"
	both := old.recipient + "," + backup.recipient
	first := w.up("--dry-run", "--age-key-file", w.file("keys.txt", backup.text+old.text), "--age-recipient", backup.recipient).Env(w.netBirdKey())
	w.untouched(first, 0, "age: "+both, "encrypted to "+old.recipient+", "+backup.recipient)
	w.Repo.Commit(t, "Add the applications", files{
		"clusters/home/apps.yaml": syncYAML("flux-system", "apps", "apps", sopsDecryption, "postBuild: {substitute: {ZONE: example.com}}") +
			namespaceYAML("media") + syncYAML("media", "media", "media", sopsDecryption),
		"apps/kustomization.yaml": "resources:\n  - db/namespace.yaml\n  - db/secret.yaml\n",
		"apps/db/namespace.yaml":  namespaceYAML("db"),
		dbFile:                    w.encrypt(both, "# Read by the nightly backup too.\n"+secretYAML("db", "login", "host", "db.${ZONE}")),
		mediaFile:                 w.encrypt(both, secretYAML("media", "login", "password", "0123")),
		looseFile:                 w.Command("sops", "encrypt", "--age", both, w.file("router.env", "PIN=0042\n")).Expect(0).Stdout,
	})

	w.step("up takes only a key that Flux can use, and keeps a backup key out", func(w world) {
		w.untouched(w.up("--age-key-file", w.file("age.key", old.recipient+"\n")), 2, "public key")
		w.untouched(w.up("--age-key-file", spare.file), 3, dbFile, old.recipient)
		w.lacks(w.untouched(w.up("--age-key-file", old.file, "--age-recipient", privateKeyIn(backup.text)), 2, "private key").Stderr, privateKeyIn(backup.text))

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
		w.untouched(w.Command("pilotlight", "secrets", "export-key", spare.file), 3, "never replaced")
		w.equal("the file that was there", w.read(spare.file), spare.text)
	})

	awkward := map[string]string{
		"binary": "\x00\xff\xfe\n", "number": "0123", "float": "1e3", "bool": "yes", "null": "~", "date": "2026-01-02",
		"yaml": "a: [1, 2]\nb: |\n  c\n", "variable": "${ZONE} $${ZONE} ${UNSET}", "spaces": " x \r\n",
	}
	wanted := map[string]map[string]string{
		"vpn/auth":    {"key": "hskey-0123456789"},
		"db/login":    {"host": "db.example.com", "user": "admin", "empty": ""},
		"db/extra":    {"token": "line one\nline two\n"},
		"hand/made":   {"first": "by hand", "second": "by command"},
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
		w.lacks(w.untouched(set("--dry-run"), 0, "clusters/home/secrets/vpn/app/auth.sops.yaml", "kind: Namespace").Stdout, "hskey")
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
		w.Kubectl("create", "secret", "generic", "-n", "hand", "made", "--from-literal=first=by hand")
		w.secretsCommand("set", "hand/made", "second").Stdin("by command").Expect(0)
		w.secretsCommand("set", "db/extra", "token").Stdin("line one\nline two\n").Expect(0)
		w.contains(w.openWithSops(backup.file, "apps/db/extra.sops.yaml").Stdout, "line two")
		arrived(w)
		w.equal("a label made by hand", w.get("default", "namespace/hand", ".metadata.labels.team"), "home")

		w.untouched(w.secretsCommand("set", "flux-system/sops-age", "age.agekey").Stdin("x"), 3, "secrets rotate")
		w.untouched(w.secretsCommand("set", "db/login", "tls.crt", "--type=kubernetes.io/tls").Stdin("x"), 3, "cannot be changed")

		setGitSecret := func(key, value string, args ...string) *lab.Command {
			return w.secretsCommand("set", append(args, "flux-system/flux-system", key)...).Stdin(value)
		}
		w.lacks(w.untouched(setGitSecret("password", "mistyped-token"), 3, "would no longer open", "rejected").Stderr, "mistyped-token")
		w.untouched(setGitSecret("ca.crt", "not a certificate"), 3, "would no longer open")
		w.untouched(setGitSecret("password", w.Git.NewToken(gitserver.ReadOnly), "--dry-run"), 0, "flux-system.sops.yaml")
		w.contains(w.Command("pilotlight", "check", "-o", "json").Expect(0).Stdout, `"findings": []`)
		w.lacks(w.Repo.Objects(w.t), "hskey", "line one", "by command")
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

	w.step("another recipient is a conflict that --update settles", func(w world) {
		w.untouched(w.up("--age-recipient", spare.recipient), 3, ".sops.yaml", spare.recipient, "--update")
		w.up("--age-recipient", spare.recipient, "--update", "--wait=none").Expect(0)
		w.untouched(w.up("--age-recipient", spare.recipient, "--wait=none"), 0)
		for _, file := range w.listSecrets("--age-key-file", spare.file) {
			w.equal("whether it opens "+file.File, file.Opens, file.File != looseFile)
		}
	})

	rotate := func(w world, args ...string) *lab.Command {
		return w.secretsCommand("rotate", append(args, "--new-age-key-file", next.file)...)
	}
	w.step("rotate finishes what was begun by hand, and waits for the last user of the old key", func(w world) {
		w.Repo.Commit(w.t, "Use the new key", files{mediaFile: w.encrypt(next.recipient+","+backup.recipient, secretYAML("media", "login", "password", "0123"))})
		w.Kubectl("patch", "-n", "flux-system", "kustomization/apps", "--type=merge", "--field-manager=flux", "-p", `{"spec":{"suspend":true}}`)
		unborn := filepath.Join(w.t.TempDir(), "new.txt")
		w.untouched(w.secretsCommand("rotate", "--new-age-key-file", unborn), 3, mediaFile, "does not open")
		w.untouched(rotate(w, "--dry-run"), 0, dbFile, looseFile, "update Secret media/sops-age")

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
}
