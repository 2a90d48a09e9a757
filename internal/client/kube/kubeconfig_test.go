package kube

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func kubeconfigFor(name string) string {
	return fmt.Sprintf(`# my cluster
apiVersion: v1
kind: Config
current-context: %[1]s
clusters: [{name: %[1]s, cluster: {server: "https://%[1]s.example.com:6443"}}]
contexts: [{name: %[1]s, context: {cluster: %[1]s, user: %[1]s}}]
users: [{name: %[1]s, user: {token: hunter2}}]
`, name)
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantProblem checks the exit status and the words of all that the user sees,
// and returns that text.
func wantProblem(t *testing.T, err error, code report.Code, words ...string) string {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	problem := report.Split(err)[0]
	text := strings.Join(append([]string{problem.Error(), problem.Hint}, problem.Details...), "\n")
	if problem.Code != code {
		t.Errorf("exit status %d, want %d:\n%s", problem.Code, code, text)
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
	if strings.Contains(text, "hunter2") {
		t.Errorf("a secret is quoted in:\n%s", text)
	}
	return text
}

func TestKubeconfigPrecedence(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("KUBECONFIG", "")
	k3s := filepath.Join(dir, "k3s.yaml")
	var said []string
	cfg := Config{Events: func(e report.Event) { said = append(said, e.(report.Message).Text) }}
	want := func(name string) {
		t.Helper()
		got, err := loadKubeconfig(cfg, k3s)
		if err != nil {
			t.Fatal(err)
		}
		if got.context != name || got.config.Host != "https://"+name+".example.com:6443" {
			t.Errorf("got context %s at %s, want %s", got.context, got.config.Host, name)
		}
	}

	_, err := loadKubeconfig(cfg, k3s)
	wantProblem(t, err, report.Usage, "found no kubeconfig", "--kubeconfig")

	writeFile(t, k3s, kubeconfigFor("k3s"))
	want("k3s")
	writeFile(t, filepath.Join(dir, ".kube", "config"), kubeconfigFor("home"))
	want("home")

	t.Setenv("KUBECONFIG", filepath.Join(dir, "gone"))
	_, err = loadKubeconfig(cfg, k3s)
	wantProblem(t, err, report.Usage, "does not exist", "KUBECONFIG")

	t.Setenv("KUBECONFIG", strings.Join([]string{filepath.Join(dir, "gone"), writeFile(t, filepath.Join(dir, "env"), kubeconfigFor("env")), k3s}, string(os.PathListSeparator)))
	want("env")
	cfg.Context = "k3s"
	want("k3s")
	cfg.Context = "typo"
	_, err = loadKubeconfig(cfg, k3s)
	wantProblem(t, err, report.Usage, `no context "typo"`, "contexts: env, k3s")

	asSavedOnWindows := "\ufeff" + strings.ReplaceAll(kubeconfigFor("flag"), "\n", "\r\n")
	cfg.Context, cfg.Kubeconfig = "", writeFile(t, filepath.Join(dir, "flag"), asSavedOnWindows)
	want("flag")

	if len(said) != 1 || !strings.Contains(said[0], k3s) {
		t.Errorf("k3s's file should be named when it is the fallback, and only then: %q", said)
	}
}

func TestUnusableKubeconfig(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "has no contexts",
		"hunter2":                "not a valid kubeconfig",
		"users: !!int hunter2\n": "not a valid kubeconfig",
		strings.Replace(kubeconfigFor("a"), "current-context: a", "", 1):   "no current context",
		strings.Replace(kubeconfigFor("a"), "cluster: a", "cluster: b", 1): "cannot use context",
	} {
		_, err := loadKubeconfig(Config{Kubeconfig: writeFile(t, filepath.Join(t.TempDir(), "config"), text)}, "")
		wantProblem(t, err, report.Usage, want)
	}
	_, err := loadKubeconfig(Config{Kubeconfig: t.TempDir()}, "")
	wantProblem(t, err, report.Usage, "is a directory")
}
