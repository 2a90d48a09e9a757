//go:build lab

package e2e

import (
	"os/exec"
	"strings"
	"testing"
)

// It needs no cluster. It is here because the lab has compiled the product already.
func TestAStepThatWritesWhilePlanningDoesNotCompile(t *testing.T) {
	const calls = 5
	out, err := exec.CommandContext(t.Context(), "go", "build", "./testdata/writes_while_planning").CombinedOutput()
	if refused := strings.Count(string(out), "does not implement plan.WriteContext"); err == nil || refused != calls {
		t.Errorf("the compiler refused %d of %d writes:\n%s", refused, calls, out)
	}
}
