//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// TestRootsOfTheOwnersOwn follows one repository, whose root and source no
// installer made, from a branch to a range of tags and on to an artifact.
func TestRootsOfTheOwnersOwn(t *testing.T) {
	w := start(t)
	root := func(sourceKind, source string) string {
		return fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: %[1]s
metadata: {name: attic, namespace: flux-system}
spec: {interval: 1m, %[2]s}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: everything, namespace: flux-system}
spec:
  interval: 10m
  path: ./pi
  prune: true
  sourceRef: {kind: %[1]s, name: attic}
  decryption: {provider: sops, secretRef: {name: sops-age}}
  postBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}
`, sourceKind, source)
	}
	inGit := func(ref string) string {
		return root("GitRepository", fmt.Sprintf("url: %q, ref: {%s}, secretRef: {name: attic-login}, recurseSubmodules: true, "+
			"include: [{repository: {name: common}, fromPath: included, toPath: pi/included}]", w.Repo.SSHURL, ref))
	}
	note := func(namespace, name, text string) string {
		return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: %s}\ndata: {text: %q}\n", name, namespace, text)
	}
	key := w.newAgeKey()
	// Flux reads by SSH, since it does not trust a source's own CA for its submodules.
	flags := []string{
		"--age-key-file", key.file, "--url", w.Repo.SSHURL,
		"--private-key-file", w.Getenv("LAB_GIT_SSH_KEY_FILE"), "--known-hosts-file", w.Getenv("LAB_GIT_KNOWN_HOSTS_FILE"),
	}
	const unfinished = "apiVersion: v1\nkind: ["

	// The submodule's Kustomization needs the key in a Secret that nothing else names.
	common, nested := w.Git.NewRepo(t, "home/common"), w.Git.NewRepo(t, "home/nested")
	common.Commit(t, "Start", files{"included/note.yaml": note("default", "included", "${text}")})
	pinned := nested.Commit(t, "Start", files{"sync.yaml": strings.Replace(
		syncYAML("flux-system", "vault", "vault", "decryption: {provider: sops, secretRef: {name: vault-key}}"), "name: flux-system,", "name: attic,", 1)})
	nested.Commit(t, "Begin something", files{"sync.yaml": unfinished})
	w.Repo.Commit(t, "Start", files{
		"pi/root.yaml":  inGit("branch: main"),
		"pi/notes.yaml": note("flux-system", "variables", "attic.example.com") + note("default", "site", "${text}"),
		"pi/common.yaml": "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: common, namespace: flux-system}\n" +
			fmt.Sprintf("spec: {interval: 1m, url: %q, ref: {branch: main}, secretRef: {name: attic-login}}\n", common.SSHURL),
		"vault/login.yaml": w.encrypt(key.recipient, secretYAML("default", "login", "password", "opened")),
	})
	w.Repo.AddSubmodule(t, "pi/nested", nested.SSHURL, pinned)
	hasEverything := func(w world) {
		w.equal("Kustomizations", w.Kubectl("get", "kustomizations", "-A", "-o", "jsonpath={.items[*].metadata.name}"), "everything vault")
		w.equal("substituted", w.get("default", "configmap/site", ".data.text"), "attic.example.com")
		w.equal("included", w.get("default", "configmap/included", ".data.text"), "attic.example.com")
		w.equal("decrypted", w.secret("default", "login"), map[string]string{"password": "opened"})
	}

	w.step("one root applies the branch, with its variables, its include and its submodule", func(w world) {
		w.up(flags...).Expect(0)
		hasEverything(w)
		w.lacks(w.Repo.Read(w.t, "pi/flux-system/flux-instance.yaml"), "sync:")
		w.untouched(w.up(flags...), 0)
	})

	w.step("a sound tag comes back although main is unfinished", func(w world) {
		released := w.Repo.Commit(w.t, "Follow releases", files{"pi/root.yaml": inGit("semver: 1.x")})
		w.Repo.Git(w.t, "tag", "v1.0.0")
		head := w.Repo.Commit(w.t, "Begin something", files{"pi/draft.yaml": unfinished})
		w.Wipe()
		w.contains(w.recoverCommand(flags...).Expect(0).Stderr, "the tag v1.0.0")
		hasEverything(w)
		w.equal("applied", w.get("flux-system", "kustomization/everything", ".status.lastAppliedRevision"), "v1.0.0@sha1:"+released)
		w.equal("head", w.Repo.Head(w.t), head)
		w.untouched(w.recoverCommand(flags...), 0)
	})

	w.step("a root that reads an artifact takes a new Secret once that is published", func(w world) {
		w.Repo.Remove(w.t, "Start afresh", "pi/draft.yaml", "pi/nested", "pi/common.yaml", ".gitmodules")
		w.Repo.Commit(w.t, "Follow an artifact", files{"pi/root.yaml": root("OCIRepository", fmt.Sprintf("url: oci://%s/fleet, ref: {tag: stable}", w.Getenv("LAB_REGISTRY")))})
		publish := func() {
			if _, err := w.Registry.PushFiles("fleet", "stable", w.Repo.Files(w.t)); err != nil {
				w.t.Fatal(err)
			}
		}
		publish()
		w.Repo.Git(w.t, "tag", "v1.1.0")
		w.Kubectl("annotate", "-n", "flux-system", "gitrepository/attic", "--overwrite", "reconcile.fluxcd.io/requestedAt=now")
		w.await("flux-system", "kustomization/everything", ".spec.sourceRef.kind", "OCIRepository")
		w.contains(w.recoverCommand(flags...).Expect(0).Stderr, "the artifact stable")

		set := func() *lab.Command {
			return w.Command("pilotlight", append([]string{"secrets", "set", "default/token", "value"}, flags...)...).Stdin("fresh")
		}
		w.contains(set().Expect(4).Stderr, "the change is on main, but Flux reads OCIRepository flux-system/attic")
		publish()
		w.Kubectl("annotate", "-n", "flux-system", "ocirepository/attic", "--overwrite", "reconcile.fluxcd.io/requestedAt=now")
		w.await("default", "secret/token", ".metadata.name", "token")
		set().Expect(0)
		w.equal("the new Secret", w.secret("default", "token"), map[string]string{"value": "fresh"})
	})
}
