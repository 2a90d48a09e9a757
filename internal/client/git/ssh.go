package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/net/proxy"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// sshTransport runs git's services over SSH. go-git's own takes no context for
// the handshake, reads ~/.ssh/config, which Flux cannot, and keeps only one
// line of the host's explanation.
type sshTransport struct {
	url   URL
	key   ssh.Signer // nil for the agent
	trust hostTrust
}

func newSSHTransport(u URL, auth Auth) (_ *sshTransport, err error) {
	t := &sshTransport{url: u, trust: hostTrust{url: u, known: knownHostsOf(u, auth.KnownHosts)}}
	if len(auth.PrivateKey) > 0 {
		t.key, err = parseSSHKey("--private-key-file", auth.PrivateKey, auth.Passphrase)
	}
	return t, err
}

func (t *sshTransport) open(ctx context.Context, svc service) (stream, error) {
	client, err := t.login(ctx)
	if err != nil {
		return nil, err
	}
	s := &sshStream{client: client, stop: context.AfterFunc(ctx, func() { closeQuietly(client) })}
	if err := s.start(t.command(svc)); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (t *sshTransport) closeIdle() {}

func (t *sshTransport) command(svc service) string {
	path, _ := url.PathUnescape(t.url.path) // ParseURL has checked the escapes
	return fmt.Sprintf("%s '/%s'", svc, strings.ReplaceAll(path, `'`, `'\''`))
}

func (t *sshTransport) login(ctx context.Context) (*ssh.Client, error) {
	keys := []ssh.Signer{t.key}
	if t.key == nil {
		var release func()
		keys, release = agentKeys(ctx)
		defer release()
	}
	client, err := dialSSH(ctx, t.url, &ssh.ClientConfig{
		User:              cmp.Or(t.url.sshUser, defaultUser),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyCallback:   t.trust.check,
		HostKeyAlgorithms: t.trust.algorithms(),
	})
	// The ssh package has no type for either failure.
	if err != nil && (strings.Contains(err.Error(), "unable to authenticate") || strings.Contains(err.Error(), "authentication failures")) {
		return nil, t.rejected(keys)
	}
	return client, err
}

func (t *sshTransport) rejected(keys []ssh.Signer) error {
	if len(keys) == 0 {
		return errorOf(ErrAuth, report.Refused, "%s needs an SSH key, and neither --private-key-file nor ssh-agent has one", t.url).
			WithHint("pass --private-key-file, or load a key with ssh-add")
	}
	what := "the SSH key"
	if t.key == nil {
		what = "every key of ssh-agent"
	}
	err := errorOf(ErrAuth, report.Refused, "%s rejected %s", t.url.Host(), what).
		WithHint("add the public key to the repository's deploy keys, or pass another with --private-key-file")
	for _, key := range keys {
		err = err.WithDetails("tried: " + fingerprint(key.PublicKey()))
	}
	return err
}

// agentKeys returns the keys of the user's agent, which can sign until release
// is called. An agent that does not answer has no keys.
func agentKeys(ctx context.Context) (keys []ssh.Signer, release func()) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil, func() {}
	}
	ctx, release = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { closeQuietly(conn) })
	keys, _ = agent.NewClient(watchedConn{conn}).Signers()
	return keys, release
}

func dialSSH(ctx context.Context, u URL, config *ssh.ClientConfig) (*ssh.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := proxy.Dial(ctx, "tcp", u.address())
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { closeQuietly(conn) })
	secured, channels, requests, err := ssh.NewClientConn(watchedConn{conn}, u.address(), config)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(secured, channels, requests), nil
}

// sshStream is one service's process on the host.
type sshStream struct {
	client  *ssh.Client
	stop    func() bool
	session *ssh.Session
	stdin   io.WriteCloser
	stdout  io.Reader
	stderr  io.Reader
}

func (s *sshStream) start(command string) (err error) {
	if s.session, err = s.client.NewSession(); err != nil {
		return err
	}
	if s.stdin, err = s.session.StdinPipe(); err != nil {
		return err
	}
	if s.stdout, err = s.session.StdoutPipe(); err != nil {
		return err
	}
	if s.stderr, err = s.session.StderrPipe(); err != nil {
		return err
	}
	return s.session.Start(command)
}

// Read turns the end of the output into the host's last words, if it had any.
func (s *sshStream) Read(p []byte) (int, error) {
	n, err := s.stdout.Read(p)
	if n == 0 && err != nil {
		if message, _ := io.ReadAll(io.LimitReader(s.stderr, maxMessage)); len(bytes.TrimSpace(message)) > 0 && s.failed() {
			return 0, &hostError{message: string(message)}
		}
	}
	return n, err
}

// failed tells a process that gave up from one that only warned, and from a
// broken connection.
func (s *sshStream) failed() bool {
	_, exited := errors.AsType[*ssh.ExitError](s.session.Wait())
	return exited
}

func (s *sshStream) send(_ context.Context, request []byte) error {
	// If the host has hung up, reading says why.
	_, _ = s.stdin.Write(request)
	closeQuietly(s.stdin)
	return nil
}

func (s *sshStream) close() {
	if s.stdin != nil {
		// A flush tells a service that still waits that nothing is wanted.
		_, _ = s.stdin.Write(pktline.FlushPkt)
	}
	s.stop()
	closeQuietly(s.client)
}
