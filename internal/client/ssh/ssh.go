// Package ssh runs commands on other machines, and decides whether a machine is
// the one that the user means. It does not read ~/.ssh/config. Start at [Login].
package ssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/net/proxy"

	"github.com/pilotlight-sh/pilotlight/internal/base/idle"
)

const (
	connectTimeout = 20 * time.Second
	maxStderr      = 8 << 10
)

// Host is a machine. Name is in lower case, and an empty Port means 22.
type Host struct{ Name, Port string }

func (h Host) String() string  { return strings.TrimSuffix(net.JoinHostPort(h.Name, h.Port), ":") }
func (h Host) port() string    { return cmp.Or(h.Port, "22") }
func (h Host) address() string { return net.JoinHostPort(h.Name, h.port()) }

// dial goes through ALL_PROXY. Unlike ssh.Dial, it lets ctx end the handshake.
func (h Host) dial(ctx context.Context, config *ssh.ClientConfig) (*ssh.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := proxy.Dial(ctx, "tcp", h.address())
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(idle.Conn{Conn: conn}, h.address(), config)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(secured, channels, requests), nil
}

// Login is a user's way into a host.
type Login struct {
	Host Host
	User string
	// Key is nil to try the keys of ssh-agent.
	Key ssh.Signer
	// KnownHosts holds all the host keys that are trusted.
	KnownHosts []byte
}

// RejectedError is a host that takes none of the keys, whose fingerprints it lists.
type RejectedError struct{ Tried []string }

func (*RejectedError) Error() string { return "the host rejected every key" }

func (l Login) connect(ctx context.Context) (*ssh.Client, error) {
	keys := []ssh.Signer{l.Key}
	if l.Key == nil {
		whileConnecting, release := context.WithCancel(ctx)
		defer release()
		keys = agentKeys(whileConnecting)
	}
	known := l.Host.known(l.KnownHosts)
	client, err := l.Host.dial(ctx, &ssh.ClientConfig{
		User:              l.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyCallback:   func(_ string, _ net.Addr, key ssh.PublicKey) error { return l.Host.verify(known, key) },
		HostKeyAlgorithms: known.algorithms(),
	})
	// The ssh package has no type for either failure.
	if err != nil && (strings.Contains(err.Error(), "unable to authenticate") || strings.Contains(err.Error(), "authentication failures")) {
		rejected := &RejectedError{}
		for _, key := range keys {
			rejected.Tried = append(rejected.Tried, fingerprint(key.PublicKey()))
		}
		return nil, rejected
	}
	return client, err
}

// agentKeys can sign until ctx ends. An agent that does not answer has no keys.
func agentKeys(ctx context.Context) []ssh.Signer {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	keys, _ := agent.NewClient(idle.Conn{Conn: conn}).Signers()
	return keys
}

// Process is a command on a host. Reading it gives its standard output.
type Process struct {
	Stdin   io.WriteCloser
	stdout  io.Reader
	outcome func() error
}

// ExitError is a command that failed and said why.
type ExitError struct{ Stderr string }

func (*ExitError) Error() string { return "the command failed" }

// Start runs a line of shell on a connection of its own, which lasts until ctx ends.
func (l Login) Start(ctx context.Context, command string) (*Process, error) {
	client, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = client.Close() })
	session, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	// The pipes fail only when they are asked for twice, or after the start.
	stdin, _ := session.StdinPipe()
	stdout, _ := session.StdoutPipe()
	stderr, _ := session.StderrPipe()
	outcome := sync.OnceValue(func() error {
		said, _ := io.ReadAll(io.LimitReader(stderr, maxStderr))
		err := session.Wait()
		if _, failed := errors.AsType[*ssh.ExitError](err); failed && len(bytes.TrimSpace(said)) > 0 {
			return &ExitError{Stderr: string(said)}
		} else if err != nil {
			return io.ErrUnexpectedEOF
		}
		return io.EOF
	})
	return &Process{Stdin: stdin, stdout: stdout, outcome: outcome}, session.Start(command)
}

// Read ends with io.EOF if the command succeeded, with an *ExitError if it said
// why not, and otherwise with io.ErrUnexpectedEOF.
func (p *Process) Read(b []byte) (int, error) {
	n, err := p.stdout.Read(b)
	if err != nil {
		err = p.outcome()
	}
	return n, err
}
