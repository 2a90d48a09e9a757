package git

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestMain(m *testing.M) {
	// Keep the developer's agent, proxies and git configuration out of the tests.
	for name, value := range map[string]string{
		"SSH_AUTH_SOCK": "", "ALL_PROXY": "", "all_proxy": "",
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1",
		"GIT_AUTHOR_NAME": "Test Author", "GIT_AUTHOR_EMAIL": "author@example.com",
		"GIT_COMMITTER_NAME": "Test Author", "GIT_COMMITTER_EMAIL": "author@example.com",
	} {
		check(os.Setenv(name, value))
	}
	retries.FirstPause = time.Millisecond
	m.Run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// run fails the test if a program does.
func run(t *testing.T, stdin string, args ...string) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, &stderr)
	}
}

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	check(os.WriteFile(file, content, 0o600))
	return file
}

// shown returns all that the user would see of err.
func shown(err error) string {
	var lines []string
	for _, problem := range report.Split(err) {
		lines = append(append(append(lines, problem.Error()), problem.Details...), problem.Hint)
	}
	return strings.Join(lines, "\n")
}

// wantError checks an error's code, its kind if not nil, its words and that it
// has a next step.
func wantError(t *testing.T, err error, code report.Code, kind error, words ...string) {
	t.Helper()
	if got := report.CodeOf(err); got != code {
		t.Fatalf("got exit code %d, want %d:\n%s", got, code, shown(err))
	}
	if kind != nil && !errors.Is(err, kind) {
		t.Errorf("the error does not match %q:\n%s", kind, shown(err))
	}
	for _, word := range words {
		if !strings.Contains(shown(err), word) {
			t.Errorf("%q is missing from:\n%s", word, shown(err))
		}
	}
	for _, problem := range report.Split(err) {
		if problem.Hint == "" {
			t.Errorf("%q has no hint", problem)
		}
	}
}

type sshKey struct {
	raw    ed25519.PrivateKey
	public ssh.PublicKey
	pem    []byte
}

func newSSHKey() sshKey {
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	return sshKey{private, must(ssh.NewPublicKey(public)), pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, "")))}
}

const passphrase = "sesame"

// locked returns the key under a passphrase, with the cheapest key derivation.
func (k sshKey) locked(t *testing.T) []byte {
	file := writeFile(t, "key", k.pem)
	run(t, "", "ssh-keygen", "-p", "-a", "1", "-N", passphrase, "-f", file)
	return must(os.ReadFile(file))
}

// line returns the key as a known_hosts or allowed_signers line.
func (k sshKey) line(names string) string {
	return names + " " + string(ssh.MarshalAuthorizedKey(k.public))
}

func fromWindows(text []byte) []byte {
	return []byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n"))
}

func write(path, content string) Edit { return Edit{Path: path, Content: []byte(content)} }
func remove(path string) Edit         { return Edit{Path: path, Delete: true} }

// contents describes every entry of a tree, by its path.
func contents(fsys fs.FS) map[string]string {
	all := map[string]string{}
	check(fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case entry.IsDir():
			all[name] = "folder"
		case entry.Type() == fs.ModeSymlink:
			all[name] = "link to " + must(fs.ReadLink(fsys, name))
		case must(entry.Info()).Mode()&0o100 != 0:
			all[name] = "executable " + string(must(fs.ReadFile(fsys, name)))
		default:
			all[name] = string(must(fs.ReadFile(fsys, name)))
		}
		return err
	}))
	return all
}
