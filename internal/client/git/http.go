package git

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"golang.org/x/net/http/httpproxy"

	"github.com/pilotlight-sh/pilotlight/internal/base/idle"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	connectTimeout = 20 * time.Second
	maxRedirects   = 10
	// maxAnswer bounds all but git's own data. It is far above a page of any list.
	maxAnswer = 16 << 20
	refsPath  = "/info/refs"
)

// httpTransport lies under go-git and the clients of a host's API, which all
// reduce failures to text. So it reads each response whole, and fails by itself
// on a broken read, a refusal or a redirect to another host.
type httpTransport struct {
	*http.Transport
	url URL
}

func newHTTPTransport(u URL, auth Auth) (http.RoundTripper, error) {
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
	return httpTransport{url: u, Transport: &http.Transport{
		Proxy: func(req *http.Request) (*url.URL, error) { return proxyFor(req.URL) },
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return idle.Conn{Conn: conn}, nil
		},
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		IdleConnTimeout:     idle.Timeout / 2,
	}}, nil
}

func (t httpTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(resp.Body)
	isGit := strings.HasPrefix(resp.Header.Get("Content-Type"), "application/x-git-")
	switch target, noTarget := resp.Location(); {
	case resp.StatusCode/100 == 3 && noTarget == nil:
		err = checkRedirect(req, target)
	case resp.StatusCode/100 != 2:
		err = newStatusError(req, resp)
	case !isGit && strings.HasSuffix(redirectsTo(req)[0].URL.Path, refsPath):
		err = errorOf(errNotGit, report.Refused, "%s does not answer as a git repository", t.url).
			WithHint("give --url the clone address, not that of a web page; a proxy's login page also looks like this")
	}
	if err != nil {
		return nil, err
	}
	if !isGit {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswer)
	}
	body, err := spool(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(body)
	return resp, nil
}

// redirectsTo lists the requests that led to req, from the first to req itself.
func redirectsTo(req *http.Request) []*http.Request {
	if req.Response == nil {
		return []*http.Request{req}
	}
	return append(redirectsTo(req.Response.Request), req)
}

// checkRedirect follows a repository that was renamed on its host, but takes
// the credential nowhere else.
func checkRedirect(req *http.Request, to *url.URL) error {
	if to.Scheme == req.URL.Scheme && strings.EqualFold(to.Host, req.URL.Host) && len(redirectsTo(req)) < maxRedirects {
		return nil
	}
	target := printable(to.Scheme + "://" + to.Host + strings.TrimSuffix(to.EscapedPath(), refsPath))
	return errorOf(errNotGit, report.Refused, "%s redirects to %s", req.URL.Host, target).
		WithHint("if that is the repository, give it to --url; if it is a login page, let git's requests past it")
}

// httpAuth gives the credential in the form that git takes, or nil if there is none.
func (r *remote) httpAuth(ctx context.Context) (transport.AuthMethod, error) {
	if r.url.IsSSH() {
		return nil, nil
	}
	token, err := r.token(ctx)
	switch {
	case token == "":
		return nil, err
	case r.auth.App != nil:
		return &githttp.BasicAuth{Username: "x-access-token", Password: token}, nil
	case r.auth.BearerToken != "":
		return &githttp.TokenAuth{Token: token}, nil
	}
	return &githttp.BasicAuth{Username: r.auth.Username, Password: token}, nil
}

// token gives the credential as one word. An App's is renewed when it is due.
func (r *remote) token(ctx context.Context) (_ string, err error) {
	if r.auth.App == nil {
		return cmp.Or(r.auth.BearerToken, r.auth.Token), nil
	}
	held := r.appToken
	held.Lock()
	defer held.Unlock()
	if time.Until(held.token.GetExpiresAt().Time) < 5*time.Minute {
		held.token, err = r.auth.App.newToken(ctx, r.client, r.url)
	}
	return held.token.GetToken(), err
}
