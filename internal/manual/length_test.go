package manual

import (
	"slices"
	"strings"
	"testing"
)

func TestTheGuidesStayShort(t *testing.T) {
	notGuides := []string{"CHANGELOG.md", "docs/architecture.md", "docs/lab.md", "docs/releasing.md"}
	total := 0
	for _, page := range pages(t) {
		if !strings.HasPrefix(page, "docs/reference/") && !slices.Contains(notGuides, page) {
			total += len(strings.Fields(read(t, page)))
		}
	}
	if total > 14000 {
		t.Errorf("the README and the guides have %d words; move what is for look-up to docs/reference", total)
	}
	if words := len(strings.Fields(read(t, "docs/recovery.md"))); words > 450 {
		t.Errorf("with %d words, the recovery page no longer fits on one printed page", words)
	}
}
