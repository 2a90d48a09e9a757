// Package gitserver is a git host on loopback: the real git program behind
// HTTPS and SSH, with tokens, keys and repositories that a test can change.
// It needs git and none of the lab's programs. Tests begin with Start.
package gitserver

import (
	"crypto/rand"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gliderlabs/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// Access is what a credential may do, in every repository.
type Access int

// The levels of access. A credential with None is rejected.
const (
	None Access = iota
	ReadOnly
	ReadWrite
)

// Server is a git host.
type Server struct {
	// CA signed the HTTPS certificate and nothing else. CAFile holds it.
	CA     []byte
	CAFile string
	// Token may read and write.
	Token string
	// SSHAddr is the ip:port of the SSH server.
	SSHAddr string

	dir   string
	git   string
	log   *log.Logger
	https *loopback.Server

	mu       sync.Mutex
	repos    map[string]*Repo
	tokens   map[string]Access
	keys     map[string]Access
	hostKeys []ssh.Signer
	stopSSH  func()
}

// Start runs a server with no repository until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := New(t.TempDir(), loopback.NewHost(), log.New(io.Discard, "", 0))
	if err != nil {
		t.Fatalf("starting the git server: %v", err)
	}
	t.Cleanup(s.Stop)
	return s
}

// New starts a server that keeps its files in dir. The caller stops it.
func New(dir string, host *loopback.Host, logger *log.Logger) (*Server, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	ca, err := loopback.NewAuthority("lab git CA")
	if err != nil {
		return nil, err
	}
	s := &Server{
		CA: ca.PEM, CAFile: filepath.Join(dir, "ca.crt"),
		dir: dir, git: git, log: logger,
		repos: map[string]*Repo{}, tokens: map[string]Access{}, keys: map[string]Access{},
	}
	s.Token = s.NewToken(ReadWrite)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(s.CAFile, s.CA, 0o600), s.setHostKeys(firstRSAKey)); err != nil {
		return nil, err
	}
	if s.SSHAddr, err = host.Reserve(); err != nil {
		return nil, err
	}
	if s.https, err = loopback.Serve(host, ca, s.handler(), logger); err != nil {
		return nil, err
	}
	if err := s.startSSH(); err != nil {
		s.https.Stop()
		return nil, err
	}
	return s, nil
}

// Stop cuts every connection and refuses new ones, over HTTPS and SSH.
func (s *Server) Stop() {
	s.https.Stop()
	s.mu.Lock()
	stop := s.stopSSH
	s.mu.Unlock()
	stop()
}

// Start listens again, at the same addresses, after Stop.
func (s *Server) Start() error {
	return errors.Join(s.https.Start(), s.startSSH())
}

// Intercept puts m in front of the HTTPS server. Nil removes it.
func (s *Server) Intercept(m loopback.Middleware) { s.https.Intercept(m) }

// NewToken makes a token. It works as a password, with any user name, and as a bearer token.
func (s *Server) NewToken(access Access) string {
	token := "labgit_" + rand.Text()
	s.SetToken(token, access)
	return token
}

// SetToken adds a token or changes what it may do. None revokes it.
func (s *Server) SetToken(token string, access Access) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[token] = access
}

// gitEnv keeps the user's own git configuration out of the server.
func gitEnv() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
}
