// Package gitea runs a real Gitea on loopback, with HTTPS and SSH, and installs
// it first if it is missing. Tests begin with Start.
package gitea

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// User is the only account. It is no administrator.
const User = "tester"

// nobody runs Gitea for root, which Gitea does not accept.
const nobody = 65534

// Server is a running Gitea.
type Server struct {
	// URL is https://ip:port, and SSHAddr is ip:port.
	URL, SSHAddr string
	// CAFile holds the authority of its certificate.
	CAFile string

	dir, program, password string
	account                *syscall.Credential
	client                 *http.Client
}

// Start runs a Gitea with no repository until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	// The folder of t.TempDir is closed to other users.
	dir, err := os.MkdirTemp("", "pilotlight-gitea-")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{dir: dir, CAFile: filepath.Join(dir, "ca.crt"), password: rand.Text()}
	var web *process.Process
	t.Cleanup(func() {
		web.Kill()
		if log, _ := os.ReadFile(filepath.Join(dir, "web.log")); t.Failed() {
			t.Logf("--- Gitea's log\n%s", log)
		}
		_ = os.RemoveAll(dir)
	})
	if err = s.prepare(); err == nil {
		web, err = process.StartLogged(s.command("web"), filepath.Join(dir, "web.log"))
	}
	if err == nil {
		err = s.awaitStart(web)
	}
	if err != nil {
		t.Fatalf("starting Gitea: %v", err)
	}
	return s
}

func (s *Server) prepare() error {
	var complaint bytes.Buffer
	install := exec.Command(filepath.Join(lab.Root(), "scripts", "lab-gitea.sh"))
	install.Stderr = &complaint
	path, err := install.Output()
	if err != nil {
		return fmt.Errorf("cannot install it: %w\n%s", err, &complaint)
	}
	s.program = strings.TrimSpace(string(path))
	account, err := user.Current()
	if os.Geteuid() == 0 {
		account, err = s.dropRoot()
	}
	if err != nil {
		return err
	}
	if err := s.configure(account.Username); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--username", User, "--password", s.password, "--email", "tester@example.com", "--must-change-password=false"},
	} {
		if out, err := s.command(args...).CombinedOutput(); err != nil {
			return fmt.Errorf("gitea %s: %w\n%s", args[0], err, out)
		}
	}
	return nil
}

// dropRoot hands the folder to nobody, with a copy of the program: root's cache is closed.
func (s *Server) dropRoot() (*user.User, error) {
	program, err := os.ReadFile(s.program)
	if err != nil {
		return nil, err
	}
	s.program, s.account = filepath.Join(s.dir, "gitea"), &syscall.Credential{Uid: nobody, Gid: nobody}
	// A fork that inherited the open file would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	account, err := user.LookupId(fmt.Sprint(nobody))
	return account, errors.Join(err, os.WriteFile(s.program, program, 0o755), os.Chown(s.dir, nobody, nobody))
}

func (s *Server) configure(runUser string) error {
	host := loopback.NewHost()
	web, webErr := host.Reserve()
	ssh, sshErr := host.Reserve()
	ca, err := loopback.NewAuthority("lab Gitea CA")
	if err = errors.Join(webErr, sshErr, err); err != nil {
		return err
	}
	cert, key, err := ca.Issue(host.IP)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.PEM)
	s.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	s.URL, s.SSHAddr = "https://"+web, ssh
	_, webPort, _ := net.SplitHostPort(web)
	_, sshPort, _ := net.SplitHostPort(ssh)
	config := strings.NewReplacer("$USER", runUser, "$DIR", s.dir, "$IP", host.IP, "$WEB", webPort, "$SSH", sshPort).Replace(appINI)

	for name, content := range map[string][]byte{"app.ini": []byte(config), "ca.crt": ca.PEM, "tls.crt": cert, "tls.key": key} {
		file := filepath.Join(s.dir, name)
		if err = errors.Join(err, os.WriteFile(file, content, 0o600)); s.account != nil {
			err = errors.Join(err, os.Chown(file, nobody, nobody))
		}
	}
	return err
}

func (s *Server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program, append([]string{"--work-path", s.dir, "--config", filepath.Join(s.dir, "app.ini")}, args...)...)
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.account}
	return cmd
}

func (s *Server) awaitStart(web *process.Process) error {
	deadline := time.After(5 * time.Minute)
	for {
		err := s.Call(http.MethodGet, "/user", "", nil)
		if err == nil {
			return nil
		}
		select {
		case <-web.Done():
			return errors.New("it has exited")
		case <-deadline:
			return err
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// Call asks the API, below /api/v1, as User. It reads the answer into result, unless that is nil.
func (s *Server) Call(method, path, jsonBody string, result any) error {
	req, err := http.NewRequest(method, s.URL+"/api/v1"+path, strings.NewReader(jsonBody))
	if err != nil {
		return err
	}
	req.SetBasicAuth(User, s.password)
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case err != nil || resp.StatusCode >= http.StatusMultipleChoices:
		return errors.Join(err, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, answer))
	case result == nil:
		return nil
	}
	return json.Unmarshal(answer, result)
}

// NewToken makes a token of User with scopes such as "read:repository".
func (s *Server) NewToken(t testing.TB, scopes ...string) string {
	t.Helper()
	var token struct {
		SHA1 string `json:"sha1"`
	}
	body := fmt.Sprintf(`{"name": %q, "scopes": ["%s"]}`, rand.Text(), strings.Join(scopes, `", "`))
	if err := s.Call(http.MethodPost, "/users/"+User+"/tokens", body, &token); err != nil {
		t.Fatal(err)
	}
	return token.SHA1
}
