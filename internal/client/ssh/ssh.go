// Package ssh runs commands on other machines, and decides whether a machine is
// the one that the user means. It follows ~/.ssh/config. A [Dialer] administers
// the cluster's nodes, and a [Login] runs git's services.
package ssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/pilotlight-sh/pilotlight/internal/base/idle"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const maxStderr = 8 << 10

// gitRoute asks no question, and passes over a ~/.ssh/config that it cannot read.
func gitRoute(a Address) (route, error) {
	config, _ := readConfig()
	return config.route(a)
}

// dialGit connects to a git host. Unlike ssh.Dial, it lets ctx end the handshake.
func (r route) dialGit(ctx context.Context, config *ssh.ClientConfig) (client *ssh.Client, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var conn net.Conn
	jumps := NewDialer(Options{}, nil)
	defer func() {
		go func() {
			if client != nil {
				_ = client.Wait() // It is the caller who learns why it ends.
			}
			jumps.Close()
		}()
	}()
	if r.jump == nil {
		conn, err = proxy.Dial(ctx, "tcp", r.address()) // Flux could not find a .local name either.
	} else if conn, err = jumps.reach(ctx, r); report.CodeOf(err) == report.Refused {
		// Git's own flags do not apply to a jump host.
		err = report.Split(err)[0].WithHint("it is a jump host of %s: log in to it once with ssh, and load its key with ssh-add", r.typed.Host)
	}
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(idle.Conn{Conn: conn}, r.address(), config)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(secured, channels, requests), nil
}

// Login is a user's way into a git host.
type Login struct {
	Host Host
	// Alias, if set, is looked up in ~/.ssh/config in place of Host.
	Alias Host
	// User defaults to that of ~/.ssh/config, and then to git.
	User string
	// Key is nil to try the keys of ssh-agent, and those in ~/.ssh that have no passphrase.
	Key ssh.Signer
	// KnownHosts holds all the host keys that are trusted.
	KnownHosts []byte
}

// RejectedError is a host that takes none of the keys, whose fingerprints it lists.
type RejectedError struct{ Tried []string }

func (*RejectedError) Error() string { return "the host rejected every key" }

func (l Login) connect(ctx context.Context) (*ssh.Client, error) {
	r, err := gitRoute(Address{l.User, cmp.Or(l.Alias, l.Host)})
	if err != nil {
		return nil, err
	}
	keys := []ssh.Signer{l.Key}
	if l.Key == nil {
		whileConnecting, release := context.WithCancel(ctx)
		defer release()
		keys = r.keys(whileConnecting, true, nil)
	}
	known := l.Host.known(l.KnownHosts)
	client, err := r.dialGit(ctx, &ssh.ClientConfig{
		User:              cmp.Or(r.User, "git"),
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

// Process is a command on a host. Reading it gives its standard output.
type Process struct {
	Stdin   io.WriteCloser
	stdout  io.Reader
	outcome func() error
}

// ExitError is a command that has failed.
type ExitError struct {
	Status int
	Stderr string
}

func (*ExitError) Error() string { return "a command failed" }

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
		if exit, failed := errors.AsType[*ssh.ExitError](err); failed && len(bytes.TrimSpace(said)) > 0 {
			return &ExitError{Status: exit.ExitStatus(), Stderr: string(said)}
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
