//go:build linux

package release

import (
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestAPrivateRepositoryIsNotAttested(t *testing.T) {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ If, Uses string } }
	}
	text, err := os.ReadFile("../../.github/workflows/release.yml")
	must(t, err)
	must(t, yaml.Unmarshal(text, &workflow))
	var conditions []string
	for _, step := range workflow.Jobs["release"].Steps {
		if strings.HasPrefix(step.Uses, "actions/attest") {
			conditions = append(conditions, step.If)
		}
	}
	if len(conditions) != 1 || !strings.HasSuffix(conditions[0], "&& !github.event.repository.private") {
		t.Errorf("GitHub refuses the attestation of most private repositories, and the workflow attests if %q", conditions)
	}
}
