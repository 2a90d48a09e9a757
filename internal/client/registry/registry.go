// Package registry reads OCI registries as Flux and a kubelet do: Pull gets an
// artifact, and LookUp the platforms of an image. It uses only the login that it
// is handed, since Flux would not have those of Docker on this machine.
package registry

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Access is a login and what to trust. The zero Access reads a public registry.
type Access struct {
	Username, Password string
	// DockerConfig is the content of a .dockerconfigjson. Only its entry for the registry is used.
	DockerConfig []byte
	// CA holds PEM certificates to trust besides the system's.
	CA []byte
	// Insecure allows plain HTTP.
	Insecure bool
}

// HasLoginFor reports whether a holds a login for the registry of an image.
func (a Access) HasLoginFor(image string) bool {
	ref, err := name.ParseReference(image)
	if err != nil {
		return false
	}
	login, _ := a.loginFor(ref.Context()) // One that cannot be read is none.
	return login != authn.AuthConfig{}
}

// loginFor takes the entry with the longest address that covers the repository, as the kubelet does.
func (a Access) loginFor(repository name.Repository) (authn.AuthConfig, error) {
	if len(a.DockerConfig) == 0 {
		return authn.AuthConfig{Username: a.Username, Password: a.Password}, nil
	}
	var config struct{ Auths map[string]authn.AuthConfig }
	if json.Unmarshal(a.DockerConfig, &config) != nil {
		// The parser's own words may quote a password.
		return authn.AuthConfig{}, report.Errorf(report.Refused, "the credentials for %s are not a valid .dockerconfigjson", repository).
			WithHint("make that Secret again with `kubectl create secret docker-registry`")
	}
	var login authn.AuthConfig
	longest := 0
	for _, address := range slices.Sorted(maps.Keys(config.Auths)) {
		if scope := scopeOf(address); len(scope) > longest && strings.HasPrefix(repository.Name()+"/", scope) {
			login, longest = config.Auths[address], len(scope)
		}
	}
	return login, nil
}

// scopeOf turns an address such as "https://docker.io/v1/" into the start of its repositories' names.
func scopeOf(address string) string {
	host, below, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/")
	if host == "docker.io" {
		host = name.DefaultRegistry
	}
	if below = strings.Trim(below, "/"); below == "" || below == "v1" || below == "v2" {
		return host + "/"
	}
	return host + "/" + below + "/"
}

// session is a conversation about one repository.
type session struct {
	*remote.Puller
	cache *download.Cache
}

// converse runs talk, and words its failure. what names the thing that it asks for.
func (a Access) converse(ctx context.Context, repository name.Repository, cache *download.Cache, what string, talk func(context.Context, session) error) error {
	login, err := a.loginFor(repository)
	if err != nil {
		return err
	}
	connections, err := download.Transport(what, a.CA)
	if err != nil {
		return err
	}
	defer connections.CloseIdleConnections()
	private := login != authn.AuthConfig{}
	authenticator, next := authn.Anonymous, &fallbackGuard{RoundTripper: connections, encryptedOnly: !a.Insecure}
	if private {
		authenticator = authn.FromConfig(login)
	}
	puller, err := remote.NewPuller(remote.WithAuth(authenticator), remote.WithTransport(next), remote.WithUserAgent("pilotlight"),
		remote.WithRetryBackoff(remote.Backoff{Duration: 250 * time.Millisecond, Factor: 3, Steps: 3}))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, download.Timeout)
	defer cancel()
	err = talk(ctx, session{puller, cache.Unless(private)})
	if untrusted := next.untrusted.Load(); err != nil && untrusted != nil {
		err = untrusted
	}
	return explain(what, err)
}

// fallbackGuard watches the library's fallback to plain HTTP on a private network.
type fallbackGuard struct {
	http.RoundTripper
	// encryptedOnly forbids it, since anyone on that network could then swap the chart or read the login.
	encryptedOnly bool
	// untrusted is the true cause of a failure that the fallback would hide.
	untrusted atomic.Pointer[tls.CertificateVerificationError]
}

func (g *fallbackGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	if g.encryptedOnly && req.URL.Scheme != "https" {
		return nil, http.ErrSchemeMismatch
	}
	resp, err := g.RoundTripper.RoundTrip(req)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		g.untrusted.Store(untrusted)
	}
	return resp, err
}

// resolve asks with HEAD, which Docker Hub does not count as a pull. Only the answer to a GET says why it failed.
func (s session) resolve(ctx context.Context, ref name.Reference) (name.Digest, error) {
	head, err := s.Head(ctx, ref)
	if err == nil {
		return ref.Context().Digest(head.Digest.String()), nil
	}
	described, err := s.Get(ctx, ref)
	if err != nil {
		return name.Digest{}, err
	}
	return ref.Context().Digest(described.Digest.String()), nil
}

func explain(what string, err error) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch err = download.StatusError(refusal.StatusCode); {
		case errors.Is(err, download.ErrLogin):
			return download.Errorf(download.ErrLogin, "%s needs a login, or does not exist", what).
				WithHint("check the address, and the Secret that holds the login")
		case errors.Is(err, download.ErrGone) && saysUnknown(refusal):
			return download.Errorf(download.ErrGone, "%s is not in its registry", what).WithHint("check the address, and choose a tag that exists")
		case errors.Is(err, download.ErrGone):
			err = errors.New("the server does not answer as a registry")
		}
	}
	return download.Explain(what, err)
}

// saysUnknown tells a registry's own word from the 404 of a proxy or a web server.
func saysUnknown(refusal *transport.Error) bool {
	unknown := []transport.ErrorCode{transport.ManifestUnknownErrorCode, transport.NameUnknownErrorCode, "NOT_FOUND"} // The last is Harbor's.
	return slices.ContainsFunc(refusal.Errors, func(d transport.Diagnostic) bool { return slices.Contains(unknown, d.Code) })
}
