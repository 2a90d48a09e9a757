package git

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sshserver "github.com/gliderlabs/ssh"
	cryptossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestHostKeys(t *testing.T) {
	t.Parallel()
	h := sshHost(t)
	scanned := must(ScanHostKeys(t.Context(), h.url))
	if string(scanned) != string(h.server.KnownHosts()) {
		t.Fatalf("got:\n%s\nwant:\n%s", scanned, h.server.KnownHosts())
	}
	for line := range strings.Lines(string(scanned)) {
		h.auth.KnownHosts = []byte(line)
		if err := Readable(t.Context(), h.url, h.auth); err != nil {
			t.Errorf("knowing only %.40s: %v", line, err)
		}
	}

	h.auth.KnownHosts = []byte(newSSHKey().line("elsewhere"))
	wantError(t, Readable(t.Context(), h.url, h.auth), report.Refused, nil, "is not known", ssh.Fingerprints(scanned)[2], "--known-hosts-file")

	check(h.server.ReplaceHostKeys())
	h.auth.KnownHosts = scanned
	err := Readable(t.Context(), h.url, h.auth)
	offered := "offered: " + ssh.Fingerprints(h.server.KnownHosts())[0]
	wantError(t, err, report.Refused, nil, slices.Concat(ssh.Fingerprints(scanned), []string{"has changed", offered, "--known-hosts-file"})...)
}

func TestScanOfAHostWithOneKey(t *testing.T) {
	t.Parallel()
	key, config := newSSHKey(), &cryptossh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(must(cryptossh.NewSignerFromKey(key.raw)))
	listener := serve(t, "tcp", "127.0.0.1:0", func(conn net.Conn) { _, _, _, _ = cryptossh.NewServerConn(conn, config) })
	u := must(ParseURL("ssh://" + listener.Addr().String() + "/fleet"))
	if got := string(must(ScanHostKeys(t.Context(), u))); got != key.line(knownhosts.Normalize(u.Host())) {
		t.Errorf("got %q", got)
	}
}

// Gitea writes a line break in place of the refs, and the cause after a blank line.
func TestRefusalOfSeveralLines(t *testing.T) {
	t.Parallel()
	hostKey := newSSHKey()
	server := &sshserver.Server{HostSigners: []sshserver.Signer{must(cryptossh.NewSignerFromKey(hostKey.raw))}, Handler: func(s sshserver.Session) {
		_, _ = io.WriteString(s, "\n")
		_, _ = io.WriteString(s.Stderr(), "error:\n\nerror: Cannot find repository: fleet\n")
		_ = s.Exit(1)
	}}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	defer closeQuietly(server)
	u := must(ParseURL("ssh://" + listener.Addr().String() + "/fleet"))
	auth := Auth{PrivateKey: newSSHKey().pem, KnownHosts: []byte(hostKey.line("*"))}
	wantError(t, Readable(t.Context(), u, auth), report.Refused, ErrNotFound, "remote: error: Cannot find repository")
}

func TestKeyWithAPassphrase(t *testing.T) {
	t.Parallel()
	h, key := sshHost(t), newSSHKey()
	h.server.SetKey(key.public, gitserver.ReadOnly)
	h.auth.PrivateKey = fromWindows(key.locked(t))
	wantError(t, Readable(t.Context(), h.url, h.auth), report.Usage, ssh.ErrPassphrase)
	h.auth.Passphrase = passphrase
	check(Readable(t.Context(), h.url, h.auth))
}

func TestAgent(t *testing.T) {
	h, key, ring := sshHost(t), newSSHKey(), agent.NewKeyring()
	// A socket's path must be shorter than t.TempDir's may be.
	dir := must(os.MkdirTemp("", "agent"))
	t.Cleanup(func() { check(os.RemoveAll(dir)) })
	listener := serve(t, "unix", filepath.Join(dir, "socket"), func(conn net.Conn) { _ = agent.ServeAgent(ring, conn) })
	t.Setenv("SSH_AUTH_SOCK", listener.Addr().String())
	check(ring.Add(agent.AddedKey{PrivateKey: key.raw}))

	h.auth.PrivateKey = nil
	wantError(t, Readable(t.Context(), h.url, h.auth), report.Refused, ErrAuth, "every key of ssh-agent", cryptossh.FingerprintSHA256(key.public))
	h.server.SetKey(key.public, gitserver.ReadWrite)
	if sha := mustPush(t, h.clone(t), change(write("a", "a"))); sha != h.Head(t) {
		t.Error("the commit is not on the remote")
	}
	// A key that is being tested for the cluster must stand on its own.
	wantError(t, Readable(t.Context(), h.url, h.with(gitserver.None)), report.Refused, ErrAuth, "rejected the SSH key")
}

func serve(t *testing.T, network, address string, handle func(net.Conn)) net.Listener {
	listener := must(net.Listen(network, address))
	t.Cleanup(func() { closeQuietly(listener) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer closeQuietly(conn)
				handle(conn)
			}()
		}
	}()
	return listener
}
