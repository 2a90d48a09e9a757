package git

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const refsPath = "/info/refs"

// httpTransport speaks git's smart HTTP protocol.
type httpTransport struct {
	url    URL
	auth   Auth
	client *http.Client

	mu       sync.Mutex
	appToken installationToken
}

func newHTTPTransport(u URL, auth Auth) (*httpTransport, error) {
	if err := errors.Join(auth.checkEncrypted(u), checkCA(auth.CA)); err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(auth.CA) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("load the system's certificates: %w", err)
		}
		roots.AppendCertsFromPEM(textfile.Clean(auth.CA))
		config.RootCAs = roots
	}
	proxyFor := httpproxy.FromEnvironment().ProxyFunc()
	return &httpTransport{url: u, auth: auth, client: &http.Client{
		CheckRedirect: checkRedirect,
		Transport: &http.Transport{
			Proxy:               func(req *http.Request) (*url.URL, error) { return proxyFor(req.URL) },
			DialContext:         dialWatched,
			TLSClientConfig:     config,
			TLSHandshakeTimeout: connectTimeout,
			IdleConnTimeout:     silenceTimeout / 2,
		},
	}}, nil
}

func dialWatched(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn}, nil
}

// checkRedirect follows a repository that was renamed on its host, but takes
// the credential nowhere else.
func checkRedirect(req *http.Request, via []*http.Request) error {
	from, to := via[0].URL, req.URL
	if to.Scheme == from.Scheme && strings.EqualFold(to.Host, from.Host) && len(via) < 10 {
		return nil
	}
	target := printable(to.Scheme + "://" + to.Host + strings.TrimSuffix(to.EscapedPath(), refsPath))
	return errorOf(errNotGit, report.Refused, "%s redirects to %s", from.Host, target).
		WithHint("if that is the repository, give it to --url; if it is a login page, let git's requests past it")
}

func (t *httpTransport) open(ctx context.Context, svc service) (stream, error) {
	base := t.url.String()
	resp, err := t.request(ctx, http.MethodGet, base+refsPath+"?service="+string(svc), svc, nil) //nolint:bodyclose // The stream closes it.
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), "application/x-"+string(svc)+"-advertisement") {
		closeQuietly(resp.Body)
		return nil, errorOf(errNotGit, report.Refused, "%s does not answer as a git repository", t.url).
			WithHint("give --url the clone address, not that of a web page; a proxy's login page also looks like this")
	}
	// The second request goes straight to where the first was redirected.
	final := resp.Request.URL
	base = final.Scheme + "://" + final.Host + strings.TrimSuffix(final.EscapedPath(), refsPath)
	return &httpStream{transport: t, service: svc, endpoint: base + "/" + string(svc), body: resp.Body}, nil
}

func (t *httpTransport) closeIdle() { t.client.CloseIdleConnections() }

func (t *httpTransport) request(ctx context.Context, method, target string, svc service, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Some hosts speak the smart protocol only to an agent named git.
	req.Header.Set("User-Agent", "git/pilotlight")
	if method == http.MethodPost {
		req.Header.Set("Content-Type", "application/x-"+string(svc)+"-request")
		req.Header.Set("Accept", "application/x-"+string(svc)+"-result")
	}
	if err := t.authorize(req); err != nil {
		return nil, err
	}
	return send(t.client, req)
}

func (t *httpTransport) authorize(req *http.Request) error {
	token, err := t.token(req.Context())
	switch {
	case t.auth.App != nil:
		req.SetBasicAuth("x-access-token", token)
	case t.auth.BearerToken != "":
		req.Header.Set("Authorization", "Bearer "+token)
	case token != "":
		req.SetBasicAuth(t.auth.Username, token)
	}
	return err
}

// token gives the credential as one word. An App's is renewed when it is due.
func (t *httpTransport) token(ctx context.Context) (_ string, err error) {
	if t.auth.App == nil {
		return cmp.Or(t.auth.BearerToken, t.auth.Token), nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Until(t.appToken.ExpiresAt) < 5*time.Minute {
		t.appToken, err = t.auth.App.newToken(ctx, t.client, t.url)
	}
	return t.appToken.Token, err
}

// httpStream joins a service's two requests into one conversation.
type httpStream struct {
	transport *httpTransport
	service   service
	endpoint  string
	body      io.ReadCloser
}

func (s *httpStream) Read(p []byte) (int, error) { return s.body.Read(p) }

func (s *httpStream) send(ctx context.Context, request []byte) error {
	s.close()
	resp, err := s.transport.request(ctx, http.MethodPost, s.endpoint, s.service, request) //nolint:bodyclose // The stream closes it.
	if err != nil {
		return err
	}
	s.body = resp.Body
	return nil
}

func (s *httpStream) close() {
	// Reading to the end lets the connection serve the next request.
	_, _ = io.CopyN(io.Discard, s.body, maxMessage)
	closeQuietly(s.body)
}

// statusError is an HTTP response that is not a success.
type statusError struct {
	code       int
	message    string
	date       time.Time
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("HTTP %d %s", e.code, http.StatusText(e.code))
}

// transient counts a 403 that names a time to come back: GitHub's rate limit.
func (e *statusError) transient() bool {
	return e.code >= http.StatusInternalServerError || e.code == http.StatusTooManyRequests || e.retryAfter > 0
}

func statusOf(err error) int {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code
	}
	return 0
}

// send returns a successful response, or any other as a *statusError.
func send(client *http.Client, req *http.Request) (*http.Response, error) {
	resp, err := client.Do(req)
	if err != nil || resp.StatusCode < http.StatusMultipleChoices {
		return resp, err
	}
	defer closeQuietly(resp.Body)
	status := &statusError{code: resp.StatusCode}
	status.date, _ = http.ParseTime(resp.Header.Get("Date"))
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxMessage))
	status.retryAfter = retryAfter(resp, status.date)
	if json.Valid(body) {
		status.message = messageIn(body)
	} else if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/plain") {
		status.message = string(body)
	}
	// A host may repeat the credential that it did not like, in either form.
	_, password, _ := req.BasicAuth()
	_, encoded, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	status.message = redact(status.message, encoded, password)
	return nil, status
}

// retryAfter reads how long a rate limit lasts, by the host's own clock.
func retryAfter(resp *http.Response, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	reset, err := strconv.ParseInt(resp.Header.Get("X-RateLimit-Reset"), 10, 64)
	limited := resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusTooManyRequests
	if err != nil || !limited || resp.Header.Get("X-RateLimit-Remaining") != "0" {
		return 0
	}
	return max(time.Second, time.Unix(reset, 0).Sub(cmp.Or(now, time.Now())))
}
