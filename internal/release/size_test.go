//go:build linux

package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestSizeLimit(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "pilotlight")
	check := func() error { return exec.Command("../../scripts/release-size.sh", binary).Run() }
	if check() == nil {
		t.Error("a missing binary passes")
	}
	must(t, os.WriteFile(binary, nil, 0o755))
	for size, fits := range map[int64]bool{75_000_000: true, 75_000_001: false} {
		must(t, os.Truncate(binary, size))
		if err := check(); (err == nil) != fits {
			t.Errorf("%d bytes: got %v, want fits = %t", size, err, fits)
		}
	}
}
