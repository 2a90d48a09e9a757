package ssh

import (
	"crypto/ed25519"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func keygen(t *testing.T, stdin string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), "ssh-keygen", args...)
	cmd.Stdin = strings.NewReader(stdin)
	return string(must(cmd.Output()))
}

func wantRefusal(t *testing.T, err error, words ...string) {
	t.Helper()
	if report.CodeOf(err) != report.Refused {
		t.Fatalf("got %v, want a refusal", err)
	}
	problem := report.Split(err)[0]
	shown := problem.Error() + "\n" + strings.Join(problem.Details, "\n")
	for _, word := range words {
		if !strings.Contains(shown, word) || problem.Hint == "" {
			t.Errorf("%q or the hint is missing from:\n%s", word, shown)
		}
	}
}

type sshKey struct {
	raw    ed25519.PrivateKey
	public ssh.PublicKey
}

func newSSHKey() sshKey {
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	return sshKey{private, must(ssh.NewPublicKey(public))}
}

// line returns the key as a line of known_hosts.
func (k sshKey) line(names string) string {
	return names + " " + string(ssh.MarshalAuthorizedKey(k.public))
}
