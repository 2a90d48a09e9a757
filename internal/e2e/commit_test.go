//go:build lab

package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

const forbiddenKeyPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-root-password}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]
  validations:
    - expression: "!has(object.data) || !('root' in object.data)"
      messageExpression: "'root is ' + object.data.root"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-root-password}
spec: {policyName: no-root-password, validationActions: [Deny]}
`

func TestACommitDoesOnlyWhatWasAsked(t *testing.T) {
	w := start(t)
	key, leaver := w.newAgeKey(), w.newAgeKey()
	const admin = "serviceAccountName: kustomize-controller"
	const notedFile = "clusters/home/noted.sops.yaml"
	w.Repo.Commit(t, "Add the applications", files{
		".sops.yaml": "creation_rules:\n  - {age: " + key.recipient + ", encrypted_regex: ^(data|stringData)$}\n",
		"clusters/home/apps.yaml": namespaceYAML("staging") + namespaceYAML("prod") +
			syncYAML("flux-system", "staging", "staging", sopsDecryption, admin) + syncYAML("flux-system", "prod", "prod", sopsDecryption, admin) +
			syncYAML("flux-system", "apps", "apps", admin, "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
		"clusters/home/vars.sops.yaml": w.encrypt(key.recipient, secretYAML("flux-system", "vars", "ZONE", "example.com")),
		"apps/web.yaml":                "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web, namespace: default}\ndata:\n  host: ${ZONE}\n",
		"base/db.sops.yaml":            w.encrypt(key.recipient, secretYAML("default", "db", "password", "shared")),
		"base/kustomization.yaml":      "resources: [db.sops.yaml]\n",
		"staging/kustomization.yaml":   "namespace: staging\nresources: [../base]\n",
		"prod/kustomization.yaml":      "namespace: prod\nresources: [../base]\n",
		notedFile: w.encrypt(key.recipient+","+leaver.recipient,
			"apiVersion: v1\nkind: Secret\nmetadata: {name: noted, namespace: default}\nstringData:\n  # it was hunter2\n  password: old\n  # the PIN is 73914628\n"),
	})
	w.up("--age-key-file", key.file).Expect(0)
	set := func(w world, secret, name, value string, args ...string) *lab.Command {
		return w.secretsCommand("set", append(args, "--age-key-file", key.file, secret, name)...).Stdin(value)
	}

	w.step("a commit that would do more, or break something, is refused", func(w world) {
		w.Apply(forbiddenKeyPolicy)
		w.untouched(set(w, "staging/db", "password", "staging-only"), 3, "Secret prod/db in base/db.sops.yaml")
		w.untouched(set(w, "flux-system/vars", "api-key", "some-value"), 3, "cannot be a variable")
		w.lacks(w.untouched(set(w, "flux-system/vars", "ZONE", "73914628"), 3, "would not accept", "ConfigMap at apps/web.yaml").Stderr, "73914628")
		w.Eventually("the policy to be in force", func() error {
			if w.Command("kubectl", "create", "secret", "generic", "probe", "--from-literal=root=x", "--dry-run=server").Run().Code == 0 {
				return errors.New("it lets the Secret in")
			}
			return nil
		})
		w.lacks(w.untouched(set(w, "default/noted", "root", "toor-toor"), 3, "no-root-password").Stderr, "dG9vci10b29y")
	})

	w.step("comments stay encrypted, and the file follows its rule", func(w world) {
		set(w, "default/noted", "password", "pa$$word").Expect(0)
		w.equal("the Secret", w.secret("default", "noted"), map[string]string{"password": "pa$$word"})
		w.lacks(w.Repo.Objects(w.t), "hunter2", "73914628")
		w.contains(w.openWithSops(key.file, notedFile).Stdout, "# it was hunter2", "# the PIN is 73914628")
		w.equal("whether the key that left the rule opens it", w.openWithSops(leaver.file, notedFile).Code == 0, false)
	})

	w.step("a Secret that was made by hand keeps its labels and annotations", func(w world) {
		w.Command("kubectl", "apply", "-f", "-").Stdin(`{apiVersion: v1, kind: Secret, stringData: {first: made-by-hand},
  metadata: {name: made, namespace: default, labels: {team: home}, annotations: {note: keep me, hint: first is made-by-hand}}}`).Expect(0)
		set(w, "default/made", "second", "by command").Expect(0)
		w.equal("its metadata", w.get("default", "secret/made", ".metadata.labels.team}/{.metadata.annotations.note}/{.metadata.annotations.hint"), "home/keep me/first is made-by-hand")
		w.lacks(w.Repo.Objects(w.t), "made-by-hand", "last-applied")
	})

	w.step("a long name can be checked out, and a later app brings its own Namespace", func(w world) {
		long := strings.Repeat("a", 246)
		set(w, "vpn/"+long, "key", "some-value").Expect(0)
		w.Command("git", "clone", "--quiet", w.Repo.Dir, w.t.TempDir()).Expect(0)
		w.Repo.Commit(w.t, "Add the VPN", files{"clusters/home/vpn.yaml": namespaceYAML("vpn") + "  labels: {team: home}\n"})
		w.up("--age-key-file", key.file).Expect(0)
		w.equal("the app's label", w.get("", "namespace/vpn", ".metadata.labels.team"), "home")
		w.equal("the Secret", w.secret("vpn", long), map[string]string{"key": "some-value"})
	})

	w.step("multitenancy is turned on only if everything keeps working", func(w world) {
		update := func() *lab.Command {
			return w.up("--age-key-file", key.file, "--update", "--instance-values", w.file("values.yaml", "instance: {cluster: {multitenant: true}}\n"))
		}
		w.Repo.Commit(w.t, "Add a shop", files{"clusters/home/shop.yaml": syncYAML("flux-system", "shop", "shop"), "shop/namespace.yaml": namespaceYAML("shop")})
		w.untouched(update(), 3, "Kustomization flux-system/shop", "has no rights")

		w.Repo.Commit(w.t, "Make the shop a tenant", files{"clusters/home/shop.yaml": syncYAML("flux-system", "shop", "shop", admin)})
		update().Expect(0)
		w.contains(w.get("flux-system", "deployment/helm-controller", "..args"), "--default-service-account")
		w.Kubectl("annotate", "-n", "flux-system", "helmrelease/flux-operator", "reconcile.fluxcd.io/requestedAt=locked", "--overwrite")
		w.await("flux-system", "helmrelease/flux-operator", ".status.lastHandledReconcileAt", "locked")
		w.equal("whether the operator's release is ready", w.get("flux-system", "helmrelease/flux-operator", readyStatus), "True")

		set(w, "mail/auth", "key", "some-value").Expect(0)
		w.equal("a Secret in a new namespace", w.secret("mail", "auth"), map[string]string{"key": "some-value"})

		w.Repo.Commit(w.t, "Add a tenant that may only read", files{
			"clusters/home/reader.yaml": syncYAML("flux-system", "reader", "reader", sopsDecryption, "serviceAccountName: source-controller"),
			"reader/login.sops.yaml":    w.encrypt(key.recipient, secretYAML("default", "login", "password", "old")),
		})
		w.untouched(set(w, "default/login", "password", "some-value"), 3, "ServiceAccount flux-system/source-controller may not write it")
		w.Repo.Remove(w.t, "Remove the tenant", "clusters/home/reader.yaml")
	})

	w.step("random commands over random layouts", func(w world) { sweepSecretsCommands(w, key) })
}
