package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// runBlock runs the page's block of commands that has the words, in an empty
// home and after a prelude that stands in for the Pi.
func runBlock(t *testing.T, page, words, prelude string) (home string) {
	t.Helper()
	for _, block := range code.FindAllString(read(t, page), -1) {
		if strings.Contains(block, words) {
			home = t.TempDir()
			inShell(t, home, prelude+"\n"+strings.TrimSuffix(strings.TrimPrefix(block, "```sh"), "```"))
			return home
		}
	}
	t.Fatalf("%s has no block with %q", page, words)
	return ""
}

func inShell(t *testing.T, home, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// k3s's kubectl reads a file that only root may open, unless KUBECONFIG is set.
func TestTheStepsForK3sGiveKubectlAKubeconfig(t *testing.T) {
	for _, page := range []string{"README.md", "docs/getting-started.md"} {
		home := runBlock(t, page, "get.k3s.io", "curl() { :; }; sudo() { :; }; touch ~/.profile")
		if got := inShell(t, home, `. ~/.profile; printenv KUBECONFIG || true`); got != home+"/.kube/config\n" {
			t.Errorf("after %s, a new login has KUBECONFIG=%s", page, got)
		}
	}
}

// A static program cannot look up a name that only mDNS knows.
func TestTheCopiedKubeconfigNamesAnAddress(t *testing.T) {
	const pi = `ssh() { if [ "$2" = hostname ]; then echo "192.0.2.7 10.42.0.1 "; else echo "server: https://127.0.0.1:6443"; fi; }`
	home := runBlock(t, "docs/getting-started.md", "home.kubeconfig", pi)
	if got, err := os.ReadFile(filepath.Join(home, "home.kubeconfig")); string(got) != "server: https://192.0.2.7:6443\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
