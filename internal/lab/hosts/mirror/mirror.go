// Package mirror serves releases of k3s in the layout of --k3s-mirror. Each
// binary is a script that has the lab stand in for it. Tests begin with Start.
package mirror

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Stable is the version of the stable channel, and that of the lab's API server.
const Stable = "v1.36.3+k3s1"

// Versions are the releases, from the oldest.
var Versions = []string{"v1.34.6+k3s1", "v1.35.2+k3s1", "v1.35.4+k3s1", "v1.36.1+k3s1", Stable, "v1.37.0+k3s1"}

//go:embed install.sh
var installer string

// Release is a version of k3s for amd64 or arm64.
type Release struct{ Version, Arch string }

const binaryHead = "#!/bin/sh\nexec /usr/lib/lab/k3s-stand-in %s %s \"${0##*/}\" \"$@\"\n"

// Binary is padded, so that an upload takes many packets.
func (r Release) Binary() string {
	return fmt.Sprintf(binaryHead, r.Version, r.Arch) + strings.Repeat("# padding\n", 20000)
}

// Identify tells which release a binary is, and whether it is whole.
func Identify(binary string) (r Release, whole bool) {
	_, err := fmt.Sscanf(binary, binaryHead, &r.Version, &r.Arch)
	return r, err == nil && binary == r.Binary()
}

// Server is a mirror.
type Server struct {
	// URL is its address, over plain HTTP.
	URL string
	// Installer is the install.sh of every version: the lab's own, or the file that LAB_K3S_INSTALL_SH names.
	Installer string

	server *httptest.Server

	mu       sync.Mutex
	stable   string
	corrupt  bool
	requests []string
}

// New runs a mirror until Stop.
func New() (*Server, error) {
	s := &Server{Installer: installer, stable: Stable}
	if file := os.Getenv("LAB_K3S_INSTALL_SH"); file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("LAB_K3S_INSTALL_SH: %w", err)
		}
		s.Installer = string(text)
	}
	s.server = httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = s.server.URL
	return s, nil
}

// Start runs a mirror until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// Stop refuses all further connections.
func (s *Server) Stop() { s.server.Close() }

// SetStable points the stable channel at another version.
func (s *Server) SetStable(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stable = version
}

// Corrupt says whether the binaries differ from their checksums.
func (s *Server) Corrupt(corrupt bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corrupt = corrupt
}

// Requests lists the paths that were asked for, such as /v1.36.3+k3s1/k3s-arm64.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.URL.Path)
	stable, corrupt := s.stable, s.corrupt
	s.mu.Unlock()

	version, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if version == "stable" {
		http.Redirect(w, r, s.URL+"/"+stable, http.StatusFound)
		return
	}
	files := map[string]string{"": "k3s " + version, "install.sh": s.Installer}
	for arch, suffix := range map[string]string{"amd64": "", "arm64": "-arm64"} {
		binary := Release{version, arch}.Binary()
		// Upstream lists its images ahead of the binary.
		files["sha256sum-"+arch+".txt"] = fmt.Sprintf("%x  k3s-airgap-images-%s.tar\n%x  k3s%s\n", sha256.Sum256(nil), arch, sha256.Sum256([]byte(binary)), suffix)
		if corrupt {
			binary += "# damaged\n"
		}
		files["k3s"+suffix] = binary
	}
	if files[name] == "" || !slices.Contains(Versions, version) {
		http.NotFound(w, r)
		return
	}
	_, _ = io.WriteString(w, files[name]) // The client may have left.
}
