package gitserver

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"

	"github.com/gliderlabs/ssh"
	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// NewKey makes an Ed25519 client key, authorizes it and returns it in OpenSSH's format.
func (s *Server) NewKey(access Access) ([]byte, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	key, err := gossh.NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	block, err := gossh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	s.SetKey(key, access)
	return pem.EncodeToMemory(block), nil
}

// SetKey authorizes a client key or changes what it may do. None revokes it.
func (s *Server) SetKey(key gossh.PublicKey, access Access) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys[string(key.Marshal())] = access
}

// KnownHosts returns the host keys as a known_hosts file: RSA, ECDSA and Ed25519.
func (s *Server) KnownHosts() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	var file []byte
	for _, key := range s.hostKeys {
		file = fmt.Appendln(file, knownhosts.Line([]string{s.SSHAddr}, key.PublicKey()))
	}
	return file
}

func newRSAKey() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 1024) }

// All servers start with this one, since making it would be most of the time that a small test takes.
var firstRSAKey = sync.OnceValues(newRSAKey)

// ReplaceHostKeys gives the SSH server three new host keys, as a reinstalled host would have.
func (s *Server) ReplaceHostKeys() error { return s.setHostKeys(newRSAKey) }

func (s *Server) setHostKeys(withRSAKey func() (*rsa.PrivateKey, error)) error {
	rsaKey, rsaErr := withRSAKey()
	ecdsaKey, ecdsaErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, edKey, edErr := ed25519.GenerateKey(rand.Reader)
	if err := errors.Join(rsaErr, ecdsaErr, edErr); err != nil {
		return err
	}
	var signers []ssh.Signer
	for _, key := range []any{rsaKey, ecdsaKey, edKey} {
		signer, err := gossh.NewSignerFromKey(key)
		if err != nil {
			return err
		}
		signers = append(signers, signer)
	}
	s.mu.Lock()
	s.hostKeys = signers
	stop := s.stopSSH
	s.mu.Unlock()
	if stop == nil {
		return nil
	}
	stop()
	return s.startSSH()
}

func (s *Server) startSSH() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	listener, err := loopback.Listen(s.SSHAddr)
	if err != nil {
		return err
	}
	server := &ssh.Server{
		HostSigners:      s.hostKeys,
		PublicKeyHandler: func(_ ssh.Context, key ssh.PublicKey) bool { return s.keyAccess(key) != None },
		Handler: func(session ssh.Session) {
			status := 0
			if err := s.runSession(session); err != nil {
				_, _ = fmt.Fprintln(session.Stderr(), "ERROR:", err)
				status = 1
			}
			s.log.Printf("ssh %s: %d", session.RawCommand(), status)
			_ = session.Exit(status)
		},
	}
	s.stopSSH = func() {
		_ = listener.Close()
		_ = server.Close()
	}
	go func() { _ = server.Serve(listener) }()
	return nil
}

func (s *Server) keyAccess(key ssh.PublicKey) Access {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[string(key.Marshal())]
}

func (s *Server) runSession(session ssh.Session) error {
	words := session.Command()
	if len(words) != 2 || (words[0] != "git-upload-pack" && words[0] != "git-receive-pack") {
		return errors.New("this host serves only git")
	}
	repo := s.find(words[1])
	if repo == nil {
		return errors.New("repository not found")
	}
	if words[0] == "git-receive-pack" && s.keyAccess(session.PublicKey()) != ReadWrite {
		return errors.New("this key is read only")
	}
	cmd := exec.CommandContext(session.Context(), s.git, strings.TrimPrefix(words[0], "git-"), repo.Dir)
	cmd.Env, cmd.Stdout, cmd.Stderr = gitEnv(), session, session.Stderr()
	// With the session as Stdin, Run would wait for a client that is itself waiting for the exit status.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, session)
		_ = stdin.Close()
	}()
	return cmd.Run()
}
