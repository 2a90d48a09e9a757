package manual

import (
	"strings"
	"testing"
)

// kind has another Service range than k3s, and refuses an address outside it.
func TestAServiceAddressForK3sComesWithOneForKind(t *testing.T) {
	for _, page := range []string{"docs/reference/add-ons.md", "internal/steps/addon/ingress/addon.yaml"} {
		if text := read(t, page); strings.Contains(text, "10.43.0.80") && !strings.Contains(text, "10.96.0.0/16") {
			t.Errorf("%s has an address for k3s, and not the range of kind", page)
		}
	}
}
