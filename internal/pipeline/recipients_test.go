package pipeline

import (
	"strings"
	"testing"
)

func TestFollowRule(t *testing.T) {
	for name, c := range map[string]struct{ rule, present, want string }{
		"someone is taken out":          {"flux anna", "flux anna ben", "flux anna"},
		"someone is added":              {"flux anna", "flux", "flux anna"},
		"the rule lacks Flux's key":     {"anna", "flux anna ben", "flux anna"},
		"the rule is another cluster's": {"lab", "flux", "flux"},
	} {
		if got := strings.Join(followRule(strings.Fields(c.rule), strings.Fields(c.present), []string{"flux"}), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
