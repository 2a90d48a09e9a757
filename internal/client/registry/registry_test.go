package registry_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/client/registry"
	lab "github.com/pilotlight-sh/pilotlight/internal/lab/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func loginFor(address string) []byte {
	return fmt.Appendf(nil, `{"auths": {%q: {"username": "reader", "password": "hunter2"}}}`, address)
}

func TestPull(t *testing.T) {
	server := lab.Run(t)
	for _, tag := range []string{"1.2.0", "v1.10.0", "1.11.0-rc.1", "2.0.0", "1.99", "latest"} {
		must(server.PushFiles("fleet", tag, map[string]string{"./apps/tag": tag}))
	}
	url, access := "oci://"+server.Addr+"/fleet", registry.Access{CA: server.CA}
	first := must(registry.Pull(t.Context(), registry.Source{URL: url, Tag: "1.2.0", Access: access}, nil))
	if want := "1.2.0@" + first.Digest; first.Revision() != want || !strings.HasPrefix(first.Digest, "sha256:") {
		t.Errorf("the revision is %s, want %s", first.Revision(), want)
	}
	for _, test := range []struct {
		source registry.Source
		want   string
		err    error
	}{
		{want: "latest"},
		{source: registry.Source{SemVer: "1.x", Tag: "2.0.0"}, want: "v1.10.0"},
		{source: registry.Source{SemVer: ">=1.0.0-0", SemVerFilter: "-rc"}, want: "1.11.0-rc.1"},
		{source: registry.Source{Digest: first.Digest, SemVer: "2.x"}, want: "1.2.0"},
		{source: registry.Source{Tag: "1.10.0"}, err: download.ErrGone},
		{source: registry.Source{SemVer: "3.x"}, err: download.ErrGone},
		{source: registry.Source{Digest: "sha256:" + strings.Repeat("0", 64)}, err: download.ErrGone},
		{source: registry.Source{MediaTypes: []string{"text/plain"}}, err: registry.ErrNoLayer},
	} {
		test.source.URL, test.source.Access = url, access
		artifact, err := registry.Pull(t.Context(), test.source, nil)
		if !errors.Is(err, test.err) {
			t.Errorf("got %v, want %q or %v", err, test.want, test.err)
		} else if err == nil && string(must(fs.ReadFile(artifact.Files, "apps/tag"))) != test.want {
			t.Errorf("got %s, want %s", artifact.Tag, test.want)
		}
	}
}

func TestLookUp(t *testing.T) {
	server := lab.Run(t)
	for tag, test := range map[string]struct{ built, want []string }{
		"one":      {[]string{"linux/amd64"}, []string{"linux/amd64"}},
		"attested": {[]string{"linux/arm64", "unknown/unknown", "linux/amd64"}, []string{"linux/amd64", "linux/arm64"}},
		"silent":   {[]string{"/"}, nil},
	} {
		got, err := registry.LookUp(t.Context(), must(server.PushImage("web", tag, test.built...)), registry.Access{CA: server.CA}, nil)
		if err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, %v; want %q", tag, got, err, test.want)
		}
	}
}

func TestOnlyTheRegistrysWordMakesAnImageGone(t *testing.T) {
	server := lab.Run(t)
	image, access := must(server.PushImage("web", "1", "linux/arm64")), registry.Access{CA: server.CA}
	expect := func(what, image string, access registry.Access, gone, login bool) {
		t.Helper()
		_, err := registry.LookUp(t.Context(), image, access, nil)
		if err == nil || errors.Is(err, download.ErrGone) != gone || errors.Is(err, download.ErrLogin) != login || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", what, err)
		}
	}
	answer := func(status int) {
		server.Intercept(func(http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "hunter2", status) })
		})
	}
	expect("another tag", image+"0", access, true, false)
	expect("another name", server.Addr+"/typo:1", access, true, false)
	expect("an unknown authority", image, registry.Access{}, false, false)
	server.RequireLogin("reader", "hunter2")
	expect("no login", image, access, false, true)
	expect("a login for another repository", image, registry.Access{CA: server.CA, DockerConfig: loginFor(server.Addr + "/we")}, false, true)
	expect("a login, and another tag", image+"0", registry.Access{CA: server.CA, DockerConfig: loginFor("https://" + server.Addr + "/v1/")}, true, false)
	answer(http.StatusNotFound)
	expect("a web server", image, access, false, false)
	answer(http.StatusTooManyRequests)
	expect("a rate limit", image, access, false, false)
	server.Stop()
	expect("no server", image, access, false, false)
}

func TestLoginStaysOffPlainHTTP(t *testing.T) {
	var logins atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			logins.Add(1)
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	for _, insecure := range []bool{false, true} {
		access := registry.Access{Username: "reader", Password: "hunter2", Insecure: insecure}
		_, err := registry.Pull(t.Context(), registry.Source{URL: "oci://" + server.Listener.Addr().String() + "/fleet", Access: access}, nil)
		if err == nil || (logins.Load() > 0) != insecure {
			t.Errorf("insecure=%t: %d logins were sent, and the error is %v", insecure, logins.Load(), err)
		}
	}
}

func TestCacheKeepsOnlyPublicContent(t *testing.T) {
	server, dir := lab.Run(t), t.TempDir()
	cache := must(download.OpenCache(dir))
	source := registry.Source{URL: "oci://" + server.Addr + "/fleet", Access: registry.Access{CA: server.CA}}
	var downloads atomic.Int32
	server.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/blobs/") {
				downloads.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	})
	for _, text := range []string{"first", "first", "moved"} {
		must(server.PushFiles("fleet", "latest", map[string]string{"a": text}))
		if got := must(fs.ReadFile(must(registry.Pull(t.Context(), source, cache)).Files, "a")); string(got) != text {
			t.Errorf("got %s, want %s", got, text)
		}
	}
	server.RequireLogin("reader", "hunter2")
	source.DockerConfig = loginFor(server.Addr)
	must(server.PushFiles("fleet", "latest", map[string]string{"a": "private"}))
	must(registry.Pull(t.Context(), source, cache))
	if entries := must(os.ReadDir(dir)); downloads.Load() != 2 || len(entries) != 2 {
		t.Errorf("got %d public downloads and %d entries, want 2 of each", downloads.Load(), len(entries))
	}
}
