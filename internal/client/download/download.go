// Package download holds what all that pull charts, artifacts and files share:
// an HTTP transport, limits of size, the two answers that callers act on, and a
// cache on disk. Start with Get and Cache.
package download

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// Timeout bounds one pull, with all its requests.
	Timeout = 2 * time.Minute

	maxSize       = 64 << 20
	dialTimeout   = 10 * time.Second
	answerTimeout = 30 * time.Second
	maxRedirects  = 10
)

// Match these with errors.Is. Any other failure says nothing about what was asked for.
var (
	// ErrGone is a host that answered, and does not have it.
	ErrGone = errors.New("the host does not have it")
	// ErrLogin is a host that wants a login, or another one. Most say the same
	// of what they never had.
	ErrLogin = errors.New("the host wants a login")
)

// Errorf words a refusal that matches kind, which is ErrGone or ErrLogin.
func Errorf(kind error, format string, args ...any) *report.Error {
	return report.Errorf(report.Refused, "%w", answer{kind, fmt.Sprintf(format, args...)})
}

type answer struct {
	kind    error
	message string
}

func (a answer) Error() string { return a.message }
func (a answer) Unwrap() error { return a.kind }

// StatusError explains an HTTP status. It quotes nothing of the answer, which may repeat a login.
func StatusError(status int) error {
	switch status {
	case http.StatusNotFound, http.StatusGone:
		return ErrGone
	case http.StatusUnauthorized, http.StatusForbidden:
		return ErrLogin
	}
	return fmt.Errorf("the server answers %d %s", status, http.StatusText(status))
}

// Transport trusts the PEM certificates in ca beside the system's. what names its use in an error.
func Transport(what string, ca []byte) (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	transport.ResponseHeaderTimeout = answerTimeout
	if len(ca) == 0 {
		return transport, nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("cannot load the system's certificates: %w", err)
	}
	if !pool.AppendCertsFromPEM(ca) {
		return nil, report.Errorf(report.Usage, "the CA for %s holds no PEM certificate", what).
			WithHint("give a file with a -----BEGIN CERTIFICATE----- block")
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: pool}
	return transport, nil
}

// Get downloads a file. A login in the address follows no redirect to another host or scheme.
func Get(ctx context.Context, transport http.RoundTripper, address *url.URL) ([]byte, error) {
	return request(ctx, transport, http.MethodGet, address)
}

// Exists reports whether the host says that it has a file, without downloading it.
func Exists(ctx context.Context, transport http.RoundTripper, address *url.URL) bool {
	_, err := request(ctx, transport, http.MethodHead, address)
	return err == nil
}

func request(ctx context.Context, transport http.RoundTripper, method string, address *url.URL) ([]byte, error) {
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer") // It would repeat a token in the query.
		if password, set := address.User.Password(); set && SameOrigin(next.URL, address) {
			next.SetBasicAuth(address.User.Username(), password)
		}
		if len(via) > maxRedirects {
			return errors.New("it redirects without end")
		}
		return nil
	}}
	req, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
	if err != nil {
		return nil, cause(err)
	}
	resp, err := client.Do(req) //nolint:bodyclose // ReadAll closes it.
	if err != nil {
		return nil, cause(err)
	}
	body, err := ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return nil, StatusError(resp.StatusCode)
	}
	return body, err
}

// SameOrigin reports whether a login for one address may go to the other.
func SameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

// ReadAll reads and closes body. It refuses more than 64 MiB.
func ReadAll(body io.ReadCloser) ([]byte, error) {
	defer func() { _ = body.Close() }()
	return io.ReadAll(http.MaxBytesReader(nil, body, maxSize))
}

// Explain words a failure to reach a host, unless it is worded already. what is as in "chart oci://host/app".
func Explain(what string, err error) error {
	if _, worded := errors.AsType[*report.Error](err); worded || err == nil {
		return err
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return report.Errorf(report.Refused, "cannot pull %s: %w", what, invalid).
			WithHint("if the current time is wrong, turn on time sync: `timedatectl set-ntp true`")
	}
	problem := report.Errorf(report.Failed, "cannot pull %s: %w", what, cause(err))
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return problem.WithHint("give the certificate of the server's authority: its source needs a certSecretRef")
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return problem.WithHint("the registry speaks plain HTTP: its source needs `insecure: true`")
	}
	return problem.WithHint("check the address, and this machine's network, DNS and proxy settings; then run the command again")
}

// cause drops the address from the error of a request, since it may hold a token.
func cause(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return cause(failed.Err)
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("it is larger than %d MiB", maxSize>>20)
	}
	return err
}
