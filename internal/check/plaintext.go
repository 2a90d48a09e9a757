package check

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// checkPlaintext finds Secrets whose values anyone who reads git can read.
func checkPlaintext(c *cluster) {
	for _, o := range c.byKind[secret] {
		if o.Encrypted || o.Substituted || o.Generator != nil || o.Release != nil || tree.IsForeign(o.File) {
			continue
		}
		data, _ := c.tree.Data(o.Ref())
		keys := slices.DeleteFunc(slices.Sorted(maps.Keys(data)), func(key string) bool {
			value := data[key]
			return strings.TrimSpace(value) == "" || vague(value) || secrets.IsPublic(key) && !strings.Contains(value, "PRIVATE KEY")
		})
		if len(keys) == 0 {
			continue
		}
		c.report(draft{
			rule: RulePlaintextSecret, severity: warning, at: o.Object,
			message: fmt.Sprintf("%s is in git in the clear (%s)", o, list(keys)),
			fix:     "replace the values, since git's history keeps them, and commit the new ones with `pilotlight secrets set`",
		})
	}
}

const selectionFix = "write `encrypted_regex: ^(data|stringData)$` in the rule for Secrets, with no space in the pattern, and leave encrypted_regex out of rules for other files"

// checkSopsFiles finds values that sops has left readable. Where it has encrypted
// nothing, that is an error, so that a hook stops the file before it is pushed.
func checkSopsFiles(c *cluster) {
	files := slices.Clone(c.opts.UnreadSopsFiles)
	for _, file := range c.tree.Ciphertext() {
		files = append(files, file.File)
	}
	for _, file := range files {
		exposure := secrets.Readable(c.tree.ReadFile(file))
		if len(exposure.Keys) == 0 {
			continue
		}
		d := draft{
			rule: RulePlaintextSecret, severity: warning, file: file, line: 1,
			message: fmt.Sprintf("sops has left values of this file in the clear (%s)", list(exposure.Keys)),
			fix:     "in .sops.yaml, " + selectionFix + "; encrypt the file again, and replace the values if it was ever pushed",
		}
		if exposure.Unmatched {
			d.severity = failure
		}
		c.report(d)
	}
}

// checkSopsRules finds the rules that would give such a file.
func checkSopsRules(c *cluster) {
	for _, file := range c.tree.Files(func(name string) bool { return path.Base(name) == secrets.ConfigFile }) {
		for _, number := range secrets.RulesExposingSecrets(c.tree.ReadFile(file)) {
			c.report(draft{
				rule: RulePlaintextSecret, severity: warning, file: file, line: 1, fix: selectionFix,
				message: fmt.Sprintf("under rule %d, the sops program leaves the data or stringData of a Secret in the clear", number),
			})
		}
	}
}
