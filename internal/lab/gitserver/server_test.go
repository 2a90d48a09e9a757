package gitserver_test

import (
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

func TestRepoHelpers(t *testing.T) {
	repo := gitserver.Start(t).NewRepo(t, "home/fleet")
	if head := repo.Head(t); head != "" {
		t.Fatalf("a new repository has the head %q", head)
	}
	first := repo.Commit(t, "Add", gitserver.Files{"a/one": "1\n", "a/two": "2", `née "b".yaml`: ""})
	second := repo.Remove(t, "Remove", "a/one")

	if diff := cmp.Diff(gitserver.Files{"a/two": "2", `née "b".yaml`: ""}, repo.Files(t)); diff != "" {
		t.Error(diff)
	}
	const author = "Test Author <author@example.com>"
	if diff := cmp.Diff([]gitserver.Commit{
		{Hash: second, Author: author, Subject: "Remove"}, {Hash: first, Author: author, Subject: "Add"},
	}, repo.Log(t)); diff != "" {
		t.Error(diff)
	}
}

func TestHTTPS(t *testing.T) {
	server := gitserver.Start(t)
	local, repo := server.NewRepo(t, "local"), server.NewRepo(t, "home/fleet")
	head := local.Commit(t, "Add", gitserver.Files{"one": "1"})
	// expect runs git with a token, and wants it to fail with the given text, or else succeed.
	expect := func(failure, token, verb string, args ...string) {
		t.Helper()
		address, _ := url.Parse(repo.URL)
		if token != "" {
			address.User = url.UserPassword("git", token)
		}
		cmd := exec.Command("git", append([]string{verb, address.String()}, args...)...)
		cmd.Dir = local.Dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_SSL_CAINFO=" + server.CAFile, "GIT_TERMINAL_PROMPT=0", "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.CombinedOutput()
		if (err != nil) != (failure != "") || !strings.Contains(string(out), failure) {
			t.Fatalf("git %s: want the failure %q, got %v: %s", verb, failure, err, out)
		}
	}

	reader := server.NewToken(gitserver.ReadOnly)
	expect("could not read Username", "", "ls-remote")
	expect("", reader, "ls-remote")
	expect("403", reader, "push", "main")
	server.SetToken(reader, gitserver.None)
	expect("Authentication failed", reader, "ls-remote")

	repo.SetPublic(true)
	expect("", "", "ls-remote")
	expect("could not read Username", "", "push", "main")

	repo.SetHook(t, "pre-receive", "echo protected; exit 1")
	expect("protected", server.Token, "push", "main")
	repo.SetHook(t, "pre-receive", "true")

	server.Stop()
	expect("unable to access", server.Token, "push", "main")
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	expect("", server.Token, "push", "main")
	if got := repo.Head(t); got != head {
		t.Errorf("the head is %q after a push of %s", got, head)
	}
}

func TestSSH(t *testing.T) {
	server := gitserver.Start(t)
	head := server.NewRepo(t, "home/fleet").Commit(t, "Add", gitserver.Files{"one": "1"})
	file := filepath.Join(t.TempDir(), "known_hosts")
	key, keyErr := server.NewKey(gitserver.ReadOnly)
	signer, parseErr := ssh.ParsePrivateKey(key)
	writeErr := os.WriteFile(file, server.KnownHosts(), 0o600)
	known, err := knownhosts.New(file)
	if err := errors.Join(keyErr, parseErr, writeErr, err); err != nil {
		t.Fatal(err)
	}
	expect := func(want, hostKeyAlgorithm, command string) {
		t.Helper()
		got, err := runSSH(server.SSHAddr, command+" '/home/fleet.git'", &ssh.ClientConfig{
			User: "git", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
			HostKeyCallback: known, HostKeyAlgorithms: []string{hostKeyAlgorithm},
		})
		if err != nil {
			got += err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s by %s: want %q, got %q", command, hostKeyAlgorithm, want, got)
		}
	}

	for _, algorithm := range []string{ssh.KeyAlgoRSASHA256, ssh.KeyAlgoECDSA256, ssh.KeyAlgoED25519} {
		expect(head, algorithm, "git-upload-pack")
	}
	expect("read only", ssh.KeyAlgoED25519, "git-receive-pack")
	server.SetKey(signer.PublicKey(), gitserver.ReadWrite)
	expect("report-status", ssh.KeyAlgoED25519, "git-receive-pack")
	server.SetKey(signer.PublicKey(), gitserver.None)
	expect("unable to authenticate", ssh.KeyAlgoED25519, "git-upload-pack")
	if err := server.ReplaceHostKeys(); err != nil {
		t.Fatal(err)
	}
	expect("key mismatch", ssh.KeyAlgoED25519, "git-upload-pack")
}

func runSSH(addr, command string, config *ssh.ClientConfig) (string, error) {
	client, err := ssh.Dial("tcp", addr, config)
	if err != nil {
		return "", err
	}
	defer func() { _ = client.Close() }()
	session, err := client.NewSession()
	if err != nil {
		return "", err
	}
	session.Stdin = strings.NewReader("0000") // Want nothing.
	out, err := session.CombinedOutput(command)
	return string(out), err
}
