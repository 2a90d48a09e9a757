package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// checkPlaintext finds Secrets whose values anyone who reads git can read.
func checkPlaintext(c *cluster) {
	for _, o := range c.byKind[secret] {
		if o.Encrypted || o.Substituted || o.Generator != nil {
			continue
		}
		data, _ := c.tree.Data(o.Ref())
		keys := slices.DeleteFunc(slices.Sorted(maps.Keys(data)), func(key string) bool {
			value := data[key]
			return strings.TrimSpace(value) == "" || vague(value) || public(key)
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

// public says that a key of this name holds no secret.
func public(key string) bool {
	return key == "known_hosts" || key == "caFile" || strings.HasSuffix(key, ".crt") || strings.HasSuffix(key, ".pub") || strings.HasSuffix(key, ".asc")
}
