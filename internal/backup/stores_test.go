//go:build lab

package backup

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sshserver "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// testOtherStores makes a round trip through each kind of store but S3.
func testOtherStores(t *testing.T, s *site) {
	folder := s.app("other", busybox, idle, "data")[0]
	defer s.retire("other")
	defer s.install()
	s.write(folder, map[string]string{"file": "text"})
	roundTrip := func(t *testing.T, s *site, options NowOptions) {
		must(t, s.reportOf(s.startBackup(options)).Err())
		wantSame(t, describe(t, s.restore(s.latest("other", "data"))), describe(t, folder))
	}

	s.run(t, "NFS, in a new repository", func(t *testing.T, s *site) {
		must(t, os.MkdirAll(filepath.Join(s.Dir, "nfs/nas/backups"), 0o755))
		s.use("nfs://nas/backups", nil)
		roundTrip(t, s, NowOptions{Init: true})
	})
	s.run(t, "REST, with a private CA", func(t *testing.T, s *site) {
		dir := t.TempDir()
		s.initCheaply(dir)
		server := httptest.NewTLSServer(restServer(dir, "pi", "secret"))
		defer server.Close()
		s.use("rest:"+server.URL+"/", map[string][]byte{
			"RESTIC_REST_USERNAME": []byte("pi"), "RESTIC_REST_PASSWORD": []byte("secret"),
			CAKey: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		})
		roundTrip(t, s, NowOptions{})

		// A repository that does not open is never replaced, even by a run that may create one.
		s.store.Values[PasswordKey] = []byte("wrong")
		s.install()
		wantCause(t, s.reportOf(s.startBackup(NowOptions{Init: true})).Err(), WrongPassword)
	})
	s.run(t, "SFTP", func(t *testing.T, s *site) {
		dir := t.TempDir()
		s.initCheaply(dir)
		address, login := sftpServer(t)
		s.use("sftp://pi@"+address+"/"+dir, login)
		roundTrip(t, s, NowOptions{})

		stranger, _ := newSSHKey(t)
		s.store.Values[KnownHostsKey] = []byte(knownhosts.Line([]string{address}, stranger.PublicKey()))
		_, err := ReadCatalog(s.do(s.store.List()))
		wantCause(t, err, Denied)
	})
}

func newSSHKey(t *testing.T) (ssh.Signer, []byte) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	must(t, err)
	return signer, pem.EncodeToMemory(block)
}

// sftpServer puts OpenSSH's sftp-server behind one key.
func sftpServer(t *testing.T) (address string, login map[string][]byte) {
	host, _ := newSSHKey(t)
	user, userKey := newSSHKey(t)
	server := &sshserver.Server{
		HostSigners: []sshserver.Signer{host},
		PublicKeyHandler: func(_ sshserver.Context, key sshserver.PublicKey) bool {
			return sshserver.KeysEqual(key, user.PublicKey())
		},
		SubsystemHandlers: map[string]sshserver.SubsystemHandler{"sftp": func(session sshserver.Session) {
			cmd := exec.Command("/usr/lib/openssh/sftp-server")
			cmd.Stdin, cmd.Stdout = session, session
			_ = cmd.Run() // The client reports a failure.
		}},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	address = listener.Addr().String()
	return address, map[string][]byte{SSHKey: userKey, KnownHostsKey: []byte(knownhosts.Line([]string{address}, host.PublicKey()))}
}

// restServer speaks version 2 of restic's REST protocol, for a repository that exists.
func restServer(dir, user, password string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := filepath.Join(dir, filepath.Clean(r.URL.Path))
		var err error
		switch name, word, _ := r.BasicAuth(); {
		case name != user || word != password:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/"):
			entries, _ := os.ReadDir(path)
			files := []map[string]any{}
			for _, entry := range entries {
				if info, err := entry.Info(); err == nil {
					files = append(files, map[string]any{"name": entry.Name(), "size": info.Size()})
				}
			}
			w.Header().Set("Content-Type", "application/vnd.x.restic.rest.v2")
			err = json.NewEncoder(w).Encode(files)
		case r.Method == http.MethodPost:
			content, _ := io.ReadAll(r.Body)
			if err = os.MkdirAll(filepath.Dir(path), fs.ModePerm); err == nil {
				err = os.WriteFile(path, content, 0o600)
			}
		case r.Method == http.MethodDelete:
			err = os.Remove(path)
		default:
			http.ServeFile(w, r, path)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
}
