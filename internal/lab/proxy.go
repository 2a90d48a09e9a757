package lab

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// Proxy puts m between a client and the API server, to fail, delay or cut its
// requests, and returns a kubeconfig file that leads through it. Flux and the
// lab's own clients do not go through it.
func (l *Lab) Proxy(m loopback.Middleware) (kubeconfig string) {
	l.t.Helper()
	c, quiet := l.cluster, log.New(io.Discard, "", 0)
	transport, err := rest.TransportFor(c.restConfig(c.admin))
	l.must(err)
	server, err := loopback.Serve(l.host, c.ca, m(&httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: c.apiAddr}) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
	}), quiet)
	l.must(err)
	l.t.Cleanup(server.Stop)

	kubeconfig = l.path("kubeconfig-" + strings.ReplaceAll(server.Addr, ":", "-"))
	l.must(os.WriteFile(kubeconfig, c.kubeconfig(server.Addr, c.admin, "default"), 0o600))
	return kubeconfig
}

// ReportVersion has a Proxy call the cluster by another version, such as "v1.30.4+k3s1".
func ReportVersion(gitVersion string) loopback.Middleware {
	major, after, _ := strings.Cut(strings.TrimPrefix(gitVersion, "v"), ".")
	minor, _, _ := strings.Cut(after, ".")
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.TrimSuffix(r.URL.Path, "/") != "/version" {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(version.Info{Major: major, Minor: minor, GitVersion: gitVersion})
		})
	}
}
