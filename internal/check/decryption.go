package check

import (
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

const decryptionFix = "add `decryption: {provider: sops, secretRef: {name: sops-age}}` to its spec; it does not inherit that from its parent"

// checkDecryption finds ciphertext in a Kustomization that does not decrypt.
func checkDecryption(c *cluster) {
	for _, a := range c.appliers {
		k := a.kustomization
		if k != nil && k.Spec.Decryption != nil {
			checkKeySecret(c, a)
		}
		if k == nil || k.Spec.Decryption != nil || k.Remote {
			continue
		}
		fix := decryptionFix
		if a == c.root && c.tree.Instance != nil {
			fix = "patch decryption onto the root Kustomization, under kustomize.patches of the FluxInstance"
		}
		judged := map[string]bool{}
		for _, o := range k.Objects {
			if isCiphertext(o.GetAPIVersion() + o.GetKind() + o.GetName()) {
				judged[o.File] = true
				c.report(draft{
					rule: RuleNoDecryption, severity: failure, at: o, stops: a.applied, fix: fix, topic: a.String(),
					message: fmt.Sprintf("this file is encrypted whole, but %s has no spec.decryption", a),
				})
			}
		}
		for _, o := range a.objects {
			if o.body().Get("sops") == nil || isCiphertext(o.id.name) {
				continue
			}
			judged[o.File] = true
			// Another operator decrypts these.
			if o.id.Kind == "SopsSecret" || o.marked("kustomize.toolkit.fluxcd.io/decrypt", "disabled") {
				continue
			}
			d := draft{
				rule: RuleNoDecryption, severity: warning, at: o.Object, fix: fix, topic: a.String(),
				message: fmt.Sprintf("%s is encrypted, but %s has no spec.decryption", o, a),
			}
			switch {
			case o.is(secret) && len(o.body().Map("data")) > 0, isFlux(o.id.Group):
				d.severity, d.stops = failure, a.applied
			case o.is(secret), o.is(configMap):
				// kustomize-controller drops the sops field from an object that is
				// otherwise well typed, before it looks for that field.
				d.severity = failure
				d.message += ", so the cluster gets the ciphertext for its values"
			}
			c.report(d)
		}
		for _, file := range k.Encrypted {
			if !judged[file.File] {
				c.report(draft{
					rule: RuleNoDecryption, severity: warning, at: a.Object, file: file.File, line: 1, fix: fix,
					message: fmt.Sprintf("%s reads this encrypted file but has no spec.decryption, so it passes the ciphertext on", a),
				})
			}
		}
	}
}

// checkKeySecret finds a Kustomization that decrypts with no key at all.
func checkKeySecret(c *cluster, a *applier) {
	k := a.kustomization
	if _, ok := c.tree.KeySecret(k); ok || !slices.ContainsFunc(k.Encrypted, func(file tree.EncryptedFile) bool { return !file.OtherKeys }) {
		return
	}
	c.report(draft{
		rule: RuleNoDecryption, severity: warning, at: a.Object, line: a.LineOf("spec", "decryption"), topic: "no secretRef",
		message: fmt.Sprintf("%s decrypts with no secretRef, and git gives kustomize-controller no --sops-age-secret", a),
		fix:     "add `secretRef: {name: sops-age}` to spec.decryption",
	})
}
