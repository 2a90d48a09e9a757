//go:build lab

package e2e

import (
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

// refuseWhatTheAPIServerWould needs the variable HOST of flux-system/vars in a ConfigMap.
func refuseWhatTheAPIServerWould(w world) {
	w.Apply(forbiddenKeyPolicy)
	number := w.secretsCommand("set", "flux-system/vars", "HOST").Stdin("73914628")
	w.lacks(w.untouched(number, 3, "would not accept", "ConfigMap at site/web.yaml").Stderr, "73914628")
	w.Eventually("the policy to be in force", func() error {
		return w.says(w.Command("kubectl", "create", "secret", "generic", "probe", "--from-literal=root=x", "--dry-run=server").Run(), 1, "no-root-password")
	})
	w.lacks(w.untouched(w.secretsCommand("set", "db/extra", "root").Stdin("toor-toor"), 3, "no-root-password").Stderr, "dG9vci10b29y")
}

func turnOnMultitenancy(w world, key ageKey) {
	set := func(secret, name string) *lab.Command {
		return w.secretsCommand("set", "--age-key-file", key.file, secret, name).Stdin("some-value")
	}
	w.up("--age-key-file", key.file, "--update", "--instance-values", w.file("values.yaml", "instance: {cluster: {multitenant: true}}\n")).Expect(0)
	w.contains(w.get("flux-system", "deployment/helm-controller", "..args"), "--default-service-account")
	w.Kubectl("annotate", "-n", "flux-system", "helmrelease/flux-operator", "reconcile.fluxcd.io/requestedAt=locked", "--overwrite")
	w.await("flux-system", "helmrelease/flux-operator", ".status.lastHandledReconcileAt", "locked")
	w.equal("whether the operator's release is ready", w.get("flux-system", "helmrelease/flux-operator", readyStatus), "True")

	set("mail/auth", "key").Expect(0)
	w.equal("a Secret in a new namespace", w.secret("mail", "auth"), map[string]string{"key": "some-value"})

	w.Repo.Commit(w.t, "Add a tenant that may only read", files{
		"clusters/home/reader.yaml": syncYAML("flux-system", "reader", "reader", sopsDecryption, "serviceAccountName: source-controller"),
		"reader/login.sops.yaml":    w.encrypt(key.recipient, secretYAML("default", "login", "password", "old")),
	})
	w.untouched(set("default/login", "password"), 3, "ServiceAccount flux-system/source-controller may not write it")
}
