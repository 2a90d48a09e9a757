package git

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// serveTLS starts a web server, with certificate or else httptest's own, and
// returns a repository's URL on it and an Auth that trusts it.
func serveTLS(t *testing.T, handler http.HandlerFunc, certificate ...tls.Certificate) (URL, Auth) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: certificate}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return must(ParseURL(server.URL + "/home/fleet.git")), Auth{Token: "hunter2", CA: certificateOf(server)}
}

func selfSigned(ip string, from, until time.Time) tls.Certificate {
	key := newSSHKey().raw
	template := &x509.Certificate{NotBefore: from, NotAfter: until, IPAddresses: []net.IP{net.ParseIP(ip)}}
	return tls.Certificate{PrivateKey: key, Certificate: [][]byte{must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))}}
}

func TestCertificateFaults(t *testing.T) {
	past, future := time.Now().AddDate(0, -1, 0), time.Now().AddDate(0, 1, 0)
	for name, tt := range map[string]struct {
		certificate tls.Certificate
		trusted     bool
		words       []string
	}{
		"unknown authority": {selfSigned("127.0.0.1", past, future), false, []string{"unknown authority", "--ca-file"}},
		"not valid yet":     {selfSigned("127.0.0.1", future, future.Add(time.Hour)), true, []string{"time here:", "valid from: " + formatTime(future), "time sync"}},
		"expired":           {selfSigned("127.0.0.1", past.Add(-time.Hour), past), true, []string{"has expired", formatTime(past)}},
		"another name":      {selfSigned("127.0.0.2", past, future), true, []string{"valid for 127.0.0.2"}},
	} {
		t.Run(name, func(t *testing.T) {
			u, auth := serveTLS(t, nil, tt.certificate)
			if !tt.trusted {
				auth.CA = nil
			}
			_, err := Public(t.Context(), u, auth)
			wantError(t, err, report.Refused, nil, tt.words...)
			if text := shown(err); strings.Contains(text, "skip") || strings.Contains(text, "insecure") {
				t.Errorf("the error suggests not checking:\n%s", text)
			}
		})
	}
}

func TestHTTPFaults(t *testing.T) {
	t.Parallel()
	answer := func(status int, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if len(header) > 0 {
				w.Header().Set(header[0], header[1])
			}
			http.Error(w, "no \x1b[2Jluck with hunter2, "+r.Header.Get("Authorization"), status)
		}
	}
	for name, tt := range map[string]struct {
		handler  http.HandlerFunc
		requests int32
		code     report.Code
		kind     error
		words    string
	}{
		"forbidden":    {answer(403), 1, report.Refused, ErrAuth, "remote: no  [2Jluck with ***, Basic ***"},
		"not found":    {answer(404), 1, report.Refused, ErrNotFound, "was not found"},
		"a web page":   {answer(200), 1, report.Refused, nil, "does not answer as a git repository"},
		"moved away":   {answer(301, "Location", "https://127.0.0.1:1/new/info/refs?key=hunter2"), 1, report.Refused, nil, "redirects to https://127.0.0.1:1/new\n"},
		"downgraded":   {answer(301, "Location", "http://127.0.0.1:1/new/info/refs?key=hunter2"), 1, report.Refused, nil, "redirects to http://127.0.0.1:1/new\n"},
		"in circles":   {answer(302, "Location", "/login"), maxRedirects, report.Refused, nil, "/login\n"},
		"bad request":  {answer(400), 1, report.Failed, nil, "HTTP 400"},
		"down":         {answer(503), int32(retries.Attempts), report.Failed, nil, "keeps answering HTTP 503"},
		"limited long": {answer(429, "Retry-After", "3600"), 1, report.Failed, nil, "limits requests"},
		"hangs up":     {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, int32(retries.Attempts), report.Failed, nil, "keeps closing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			u, auth := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				tt.handler(w, r)
			})
			err := Readable(t.Context(), u, auth)
			wantError(t, err, tt.code, tt.kind, tt.words)
			if requests.Load() != tt.requests || strings.Contains(shown(err), "hunter2") {
				t.Errorf("want %d requests and no token, got %d and:\n%s", tt.requests, requests.Load(), shown(err))
			}
		})
	}
}

func TestPlainHTTPGetsNoCredentialUnasked(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the host was called") }))
	defer server.Close()
	_, err := Clone(t.Context(), must(ParseURL(server.URL+"/fleet")), "", Auth{Token: "hunter2"})
	wantError(t, err, report.Usage, nil, "--allow-insecure-http")
}

func TestUnreachableHost(t *testing.T) {
	for _, scheme := range []string{"https", "ssh"} {
		// The kernel accepts connections here, and nothing ever answers them.
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		u := must(ParseURL(fmt.Sprintf("%s://%s/fleet", scheme, listener.Addr())))

		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		wantError(t, Readable(ctx, u, Auth{}), report.Failed, context.DeadlineExceeded, "time ran out while waiting for "+u.Host())
		cancel()

		check(listener.Close())
		wantError(t, Readable(t.Context(), u, Auth{}), report.Failed, nil, "cannot reach "+u.Host(), "connection refused")
	}
}

func TestANameThatOnlyMDNSKnows(t *testing.T) {
	r := &remote{url: must(ParseURL("https://nas.local/fleet"))}
	err := r.explain(t.Context(), &net.DNSError{Name: "nas.local", Err: "no such host"}, uploadPack)
	wantError(t, err, report.Failed, nil, "mDNS", "IP address")
}

func TestQuoteRemoteKeepsTheVerdict(t *testing.T) {
	lines := quoteRemote(strings.Repeat("checking\n", 100) + "10%\r100%\r\n\nremote: no\n")
	if got := strings.Join(lines, "\n"); len(lines) != maxQuotedLines+1 || !strings.HasSuffix(got, "\nremote: 100%\nremote: no") {
		t.Errorf("got:\n%s", got)
	}
}

func TestProxyVariables(t *testing.T) {
	var asked atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Method + " " + r.Host)
		w.WriteHeader(http.StatusProxyAuthRequired)
	}))
	t.Setenv("HTTPS_PROXY", strings.Replace(proxy.URL, "//", "//me:hunter2@", 1))
	t.Setenv("NO_PROXY", "localhost")
	u := must(ParseURL("https://git.invalid/home/fleet"))

	wantError(t, Readable(t.Context(), u, Auth{}), report.Failed, nil, "Proxy Authentication Required", "HTTPS_PROXY")
	if got := asked.Load(); got != "CONNECT git.invalid:443" {
		t.Errorf("the proxy was asked for %v", got)
	}
	proxy.Close()
	err := Readable(t.Context(), u, Auth{})
	wantError(t, err, report.Failed, nil, "cannot reach the proxy", "HTTPS_PROXY")
	if strings.Contains(shown(err), "hunter2") {
		t.Errorf("the proxy's password shows in:\n%s", shown(err))
	}
}
