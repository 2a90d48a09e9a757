package inspect_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/inspect"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
	"github.com/pilotlight-sh/pilotlight/internal/lab/registry"
)

var (
	quiet     = log.New(io.Discard, "", 0)
	authority = must(loopback.NewAuthority("hosts"))
	gitHost   *gitserver.Server
)

// TestMain makes the system trust the tests' hosts, as it does those of images and remote bases.
func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "hosts"))
	defer func() { _ = os.RemoveAll(dir) }()
	gitHost = must(gitserver.New(dir, loopback.NewHost(), quiet))
	defer gitHost.Stop()
	// Only a request that would leave loopback goes through a proxy.
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	trusted := filepath.Join(dir, "trusted.pem")
	must(0, os.WriteFile(trusted, slices.Concat(authority.PEM, gitHost.CA), 0o600))
	for name, value := range map[string]string{"SSL_CERT_FILE": trusted, "HTTPS_PROXY": proxy.URL, "HTTP_PROXY": proxy.URL, "HOME": dir, "XDG_CONFIG_HOME": dir} {
		must(0, os.Setenv(name, value))
	}
	m.Run()
}

// hosts are a registry and a web server, and a checker that goes online.
type hosts struct {
	checker
	registry *registry.Registry
	// web has the files at webURL.
	web    map[string]string
	webURL string
}

func serve(t *testing.T) *hosts {
	h := &hosts{
		checker:  checker{t: t, online: inspect.Online{Enabled: true, CacheDir: t.TempDir()}},
		registry: must(registry.Serve(loopback.NewHost(), authority, quiet)), web: map[string]string{},
	}
	t.Cleanup(h.registry.Stop)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.web[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, h.web[r.URL.Path])
	}))
	t.Cleanup(web.Close)
	h.webURL = web.URL
	return h
}

func (h *hosts) pushChart(name string, chart registry.Chart) {
	must(0, h.registry.PushChart(name, "1.0.0", chart))
}

// release writes a release of one of the registry's charts, and its source.
func (h *hosts) release(chart, tag string, spec ...string) string {
	return object("source.toolkit.fluxcd.io/v1 OCIRepository default/"+chart, "spec: {url: '"+h.registry.ChartURL(chart)+"', ref: {tag: '"+tag+"'}}") +
		helmRelease(chart, append(spec, "chartRef: {kind: OCIRepository, name: "+chart+"}")...)
}

func counting(count *atomic.Int32, counts func(*http.Request) bool) loopback.Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if counts(r) {
				count.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	}
}
