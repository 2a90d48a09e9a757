package k3s

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const version = "v1.33.4+k3s1"

// startMirror wants a login, and counts the downloads of the program.
func startMirror(t *testing.T, files map[string]string) (*Releases, *atomic.Int32) {
	downloads := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.EscapedPath(), "/k3s/v1.33.4%2Bk3s1/")
		if name == "k3s-arm64" {
			downloads.Add(1)
		}
		switch _, password, _ := r.BasicAuth(); {
		case password != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		case name == "/k3s/stable" && files["stable"] != "":
			http.Redirect(w, r, files["stable"], http.StatusFound)
		case files[name] == "":
			http.NotFound(w, r)
		case files[name] == "cut":
			w.Header().Set("Content-Length", "100")
		default:
			_, _ = io.WriteString(w, files[name])
		}
	}))
	t.Cleanup(server.Close)
	releases, err := NewReleases(strings.Replace(server.URL, "://", "://me:hunter2@", 1) + "/k3s/")
	if err != nil {
		t.Fatal(err)
	}
	return releases, downloads
}

func TestDownloads(t *testing.T) {
	sums := fmt.Sprintf("%064d  k3s-arm64.tar\r\n%x  k3s-arm64\r\n", 0, sha256.Sum256([]byte("program")))
	for _, c := range []struct{ file, content, want string }{
		{"", "", "program #!/bin/sh"},
		{"k3s-arm64", "margorp", "3 the download of k3s v1.33.4+k3s1 for arm64 has the wrong checksum"},
		{"k3s-arm64", "cut", "1 cannot download k3s-arm64"},
		{"k3s-arm64", "", "3 there is no k3s-arm64 of k3s v1.33.4+k3s1"},
		{"sha256sum-arm64.txt", "<html>", "3 sha256sum-arm64.txt of k3s v1.33.4+k3s1 has no checksum"},
		{"install.sh", "<html>", "3 the install.sh of k3s v1.33.4+k3s1 is not a script"},
		{"stable", "/k3s/stable", "1 cannot find the stable version"},
		{"stable", "", "1 cannot find the stable version"},
	} {
		files := map[string]string{"stable": "/releases/tag/v1.33.4%2Bk3s1", "sha256sum-arm64.txt": sums, "k3s-arm64": "program", "install.sh": "#!/bin/sh"}
		files[c.file] = c.content
		releases, downloads := startMirror(t, files)
		get := func() (string, error) {
			stable, err := releases.Stable(t.Context())
			if err != nil {
				return "", err
			}
			sum, err := releases.Checksum(t.Context(), stable, "arm64")
			if err != nil {
				return "", err
			}
			program, err := releases.Binary(t.Context(), stable, "arm64", sum)
			if err != nil {
				return "", err
			}
			script, err := releases.Installer(t.Context(), stable)
			return string(program) + " " + string(script), err
		}
		var hosts sync.WaitGroup
		for range 5 {
			hosts.Go(func() {
				got, err := get()
				for _, problem := range report.Split(err) {
					got = fmt.Sprint(problem.Code, problem, problem.Details, problem.Hint)
				}
				if !strings.HasPrefix(got, c.want) || strings.Contains(got, "hunter2") {
					t.Errorf("with %q as %s: got %s", c.content, c.file, got)
				}
			})
		}
		if hosts.Wait(); c.file == "" && downloads.Load() != 1 {
			t.Errorf("five hosts cost %d downloads", downloads.Load())
		}
	}
}

func TestBadInputDownloadsNothing(t *testing.T) {
	for _, mirror := range []string{"mirror.example.com", "/srv/k3s", "ftp://mirror", "https://mirror/?a"} {
		if _, err := NewReleases(mirror); report.CodeOf(err) != report.Usage {
			t.Errorf("%s: %v", mirror, err)
		}
	}
	releases, downloads := startMirror(t, nil)
	for _, c := range [][2]string{{"1.33.4", "arm64"}, {version + "/../" + version, "arm64"}, {version, "arm"}} {
		if _, err := releases.Binary(t.Context(), c[0], c[1], ""); err == nil || downloads.Load() > 0 {
			t.Errorf("%v: %v", c, err)
		}
	}
}
