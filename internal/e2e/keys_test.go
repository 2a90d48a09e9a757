//go:build lab

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

func gitRepositoryYAML(name, url, more string) string {
	return fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: %s, namespace: flux-system}
spec:
  interval: 10m
  url: %s
  ref: {branch: main}
  secretRef: {name: flux-system}
  %s
`, name, url, more)
}

// TestWhoHoldsAKey follows a cluster's keys through rotations, a departure and a
// rebuild. The machine has no key unless a step gives it one.
func TestWhoHoldsAKey(t *testing.T) {
	w := start(t)
	own, backup, alice, bob := w.newAgeKey(), w.newAgeKey(), w.newAgeKey(), w.newAgeKey()
	retired, later := own, []ageKey{w.newAgeKey(), w.newAgeKey(), w.newAgeKey(), w.newAgeKey()}
	const loginFile = "clusters/home/login.yaml"
	rotateTo := func(w world, key ageKey, args ...string) *lab.Command {
		return w.secretsCommand("rotate", append(args, "--new-age-key-file", key.file)...)
	}
	opens := func(w world, keys ...ageKey) (result []bool) {
		for _, key := range keys {
			result = append(result, w.openWithSops(key.file, loginFile).Code == 0)
		}
		return result
	}

	w.step("values that sops has left readable are noticed, and never shown", func(w world) {
		plain := w.file("login.yaml", secretYAML("default", "login", "password", "Zebra7Quartz9"))
		everyone := strings.Join([]string{own.recipient, backup.recipient, alice.recipient, bob.recipient}, ",")
		w.Repo.Commit(w.t, "Add a Secret", files{
			".sops.yaml": "creation_rules:\n  - path_regex: ^clusters/home/.*\\.ya?ml$\n    encrypted_regex: ^(data | stringData)$\n    age: " + everyone + "\n",
			loginFile:    w.Command("sops", "encrypt", "--age", everyone, "--encrypted-regex", "^(data | stringData)$", plain).Expect(0).Stdout,
		})
		for _, result := range []lab.Result{
			w.up("--age-key-file", own.file).Expect(0), w.Command("pilotlight", "check").Expect(3), w.Command("pilotlight", "secrets", "list").Expect(0),
		} {
			output := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
			w.contains(output, loginFile, "in the clear (password)", "under rule 1")
			w.lacks(output, "Zebra7Quartz9")
		}
		w.secretsCommand("set", "default/more", "--from-env-file", w.file(".env", "A=\"two words\"\nB=admin  # note\n")).Expect(0)
		w.equal("the Secret", w.secret("default", "more"), map[string]string{"A": "two words", "B": "admin"})
		w.lacks(w.Repo.Objects(w.t), "two words")
	})

	w.step("a file that cannot be rewritten keeps the old key, and somebody who left the rule loses access", func(w world) {
		next := later[0]
		w.Repo.Commit(w.t, "Take Alice out", files{
			".sops.yaml":   strings.Replace(w.Repo.Read(w.t, ".sops.yaml"), ","+alice.recipient, "", 1),
			"attic/a.yaml": "<<<<<<< ours\n" + w.encrypt(own.recipient, secretYAML("default", "a", "a", "b")),
		})
		w.contains(rotateTo(w, next, "--force-retire").Expect(1).Stderr, "attic/a.yaml", "could not be re-encrypted", "export-key")
		w.equal("keys", w.keysHeld("flux-system"), []string{own.recipient, next.recipient})
		w.equal("who opens the file", opens(w, own, alice, next, backup, bob), []bool{false, false, true, true, true})
		w.lacks(w.Repo.Read(w.t, loginFile), "Zebra7Quartz9")
		w.equal("the Secret", w.secret("default", "login"), map[string]string{"password": "Zebra7Quartz9"})

		w.Repo.Remove(w.t, "Tidy", "attic/a.yaml")
		rotateTo(w, next).Expect(0)
		w.equal("keys", w.keysHeld("flux-system"), []string{next.recipient})
		own = next
	})

	w.step("a recipient is removed, and the cluster keeps its key", func(w world) {
		remove := func(key ageKey) *lab.Command { return w.secretsCommand("rotate", "--remove-recipient", key.recipient) }
		w.untouched(remove(own), 3, "--new-age-key-file")
		remove(bob).Expect(0)
		w.untouched(remove(bob), 0, "nothing is removed")
		w.secretsCommand("set", "default/login", "password").Stdin("Otter4Marble2").Expect(0)
		w.equal("who opens the file", opens(w, bob, own, backup), []bool{false, true, true})
		w.equal("keys", w.keysHeld("flux-system"), []string{own.recipient})
	})

	w.step("the last copy of a key that another cluster's file needs stays", func(w world) {
		next, twin := later[1], strings.NewReplacer("clusters/home", "clusters/twin").Replace
		w.Repo.Commit(w.t, "Add a cluster with the same key", files{
			twin(instanceFile): twin(w.Repo.Read(w.t, instanceFile)),
			twin(loginFile):    w.encrypt(own.recipient, secretYAML("default", "login", "a", "b")),
		})
		w.contains(rotateTo(w, next).Expect(0).Stderr, twin(loginFile), "this machine has no copy", "export-key")
		w.equal("keys", w.keysHeld("flux-system"), []string{own.recipient, next.recipient})

		rotateTo(w, next, "--age-key-file", own.file).Expect(0)
		w.equal("keys", w.keysHeld("flux-system"), []string{next.recipient})
		w.Repo.Remove(w.t, "Tidy", twin(instanceFile), twin(loginFile))
		own = next
	})

	w.step("an included repository keeps the old key", func(w world) {
		next, vendor := later[2], w.Git.NewRepo(w.t, "vendor")
		vendor.Commit(w.t, "Start", files{"a.yaml": w.encrypt(own.recipient, secretYAML("default", "included", "a", "b"))})
		w.Repo.Commit(w.t, "Include it", files{"clusters/home/vendor.yaml": gitRepositoryYAML("vendor", vendor.URL, "") +
			gitRepositoryYAML("both", w.Repo.URL, "include: [{repository: {name: vendor}}]") +
			strings.Replace(syncYAML("flux-system", "vendor", "vendor", sopsDecryption), "name: flux-system,", "name: both,", 1)})
		w.contains(rotateTo(w, next).Expect(1).Stderr, "may read vendor", "--force-retire")
		w.equal("keys", w.keysHeld("flux-system"), []string{own.recipient, next.recipient})
		w.await("default", "secret/included", ".data.a", "Yg==")

		vendor.Commit(w.t, "Move to the new key", files{"a.yaml": w.encrypt(next.recipient, secretYAML("default", "included", "a", "b"))})
		rotateTo(w, next, "--force-retire").Expect(0)
		w.equal("keys", w.keysHeld("flux-system"), []string{next.recipient})
		w.Repo.Remove(w.t, "Tidy", "clusters/home/vendor.yaml")
		own = next
	})

	w.step("after a rebuild with the backup key, the lost key goes and the backup key stays", func(w world) {
		next := later[3]
		w.Wipe()
		w.recoverCommand("--age-key-file", backup.file).Expect(0)
		rotateTo(w, next, "--age-key-file", backup.file).Expect(0)
		w.equal("keys", w.keysHeld("flux-system"), []string{next.recipient})
		w.equal("who opens the file", opens(w, own, backup, next), []bool{false, true, true})
		w.contains(w.Repo.Read(w.t, ".sops.yaml"), next.recipient+","+backup.recipient+"\n")
	})

	w.step("a second cluster does not take the retired key", func(w world) {
		w.Wipe()
		if err := os.WriteFile(w.Getenv("SOPS_AGE_KEY_FILE"), []byte(retired.text), 0o600); err != nil {
			w.t.Fatal(err)
		}
		// The first try saves a key and cannot push. The second has to find that key again.
		w.Repo.SetHook(w.t, "pre-receive", "#!/bin/sh\nexit 1\n")
		w.up("--path=clusters/lab", "--wait=none").Expect(3)
		w.Repo.SetHook(w.t, "pre-receive", "#!/bin/sh\n")
		w.up("--path=clusters/lab", "--wait=none").Expect(0)
		held := w.keysHeld("flux-system")
		w.lacks(strings.Join(held, " ")+w.Repo.Read(w.t, ".sops.yaml"), retired.recipient)
		w.contains(w.read(filepath.Join(w.Dir, "pilotlight-clusters-lab.agekey")), held[0])
	})
}
