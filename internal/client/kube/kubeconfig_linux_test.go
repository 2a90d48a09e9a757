package kube

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestKubeconfigThatOnlyRootMayRead(t *testing.T) {
	dir := t.TempDir()
	k3s := writeFile(t, filepath.Join(dir, K3sKubeconfig), kubeconfigFor("k3s"))
	copied := writeFile(t, filepath.Join(dir, "my copy"), kubeconfigFor("k3s"))
	for _, path := range []string{k3s, copied} {
		if err := os.Chmod(path, 0); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("KUBECONFIG", "")
	t.Setenv("HOME", "/nonexistent")
	readAsOrdinaryUser(t)

	_, err := loadKubeconfig(Config{}, k3s)
	if text := wantProblem(t, err, report.Usage, "may not read", k3s, "with sudo", "-m 600"); strings.Contains(strings.ReplaceAll(text, dir, ""), "644") {
		t.Errorf("suggests a world-readable kubeconfig:\n%s", text)
	}
	_, err = loadKubeconfig(Config{Kubeconfig: copied}, k3s)
	wantProblem(t, err, report.Usage, `sudo chown "$USER" "`+copied+`"`)
}

// readAsOrdinaryUser has file modes count for this test, even if root runs it.
func readAsOrdinaryUser(t *testing.T) {
	const nobody = 65534
	runtime.LockOSThread()
	_ = unix.Setfsuid(nobody) // Anyone but root stays who they are.
	t.Cleanup(func() {
		_ = unix.Setfsuid(os.Geteuid())
		runtime.UnlockOSThread()
	})
}
