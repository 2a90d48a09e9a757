package check

import (
	"fmt"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// checkSkipped names what Flux passes over without a word, and what check cannot name.
func checkSkipped(c *cluster) {
	for _, k := range c.tree.Kustomizations {
		for _, skip := range k.Skipped {
			c.report(draft{
				rule: RuleSkipped, severity: warning, at: k.Definition, file: skip.File, line: skip.Line, topic: skip.File + skip.Reason,
				message: fmt.Sprintf("%s: %s", k, skip.Reason), fix: skip.Fix,
			})
		}
		for _, o := range k.Objects {
			checkSkippedObject(c, k, o)
		}
	}
}

func checkSkippedObject(c *cluster, k *tree.Kustomization, o *tree.Object) {
	switch {
	case k.Remote:
	case skipped(o):
		c.report(draft{
			rule: RuleSkipped, severity: warning, at: o, topic: "marked in " + k.String(),
			message: fmt.Sprintf("%s is marked so that Flux never applies it, and a rebuild leaves it out", o.Ref()),
			fix:     "to have it created once and then left alone, annotate it with kustomize.toolkit.fluxcd.io/ssa: IfNotPresent instead",
		})
	case isCiphertext(o.GetKind()+o.GetName()) && k.Spec.Decryption != nil:
		c.report(draft{
			rule: RuleNotChecked, severity: note, at: o, topic: "nameless",
			message: fmt.Sprintf("%s applies an object whose kind or name is encrypted too, so it is not known what that is", k),
			fix:     "pass the key with --age-key-file to have it checked",
		})
	}
}
