package helm

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	pullTimeout = 2 * time.Minute
	dialTimeout = 10 * time.Second
	maxDownload = 64 << 20
)

// Source says where a chart is, in the terms of Flux's sources.
type Source struct {
	// URL is oci://host/path/chart, or that of a Helm repository.
	URL string
	// Chart is the name in a Helm repository. It is appended to an oci:// URL.
	Chart string
	// Version is a tag or a semver range. If empty, the newest is taken.
	Version string
	// Digest is that of an OCI manifest, and wins over Version.
	Digest string
	// StampDigest makes the chart's version X.Y.Z+<12 digits of the digest>,
	// as helm-controller does for an OCIRepository.
	StampDigest bool
	// Insecure reaches a registry by plain HTTP.
	Insecure bool

	Username, Password string
	// DockerConfig is the content of a .dockerconfigjson.
	DockerConfig []byte
	// CA holds PEM certificates to trust besides the system's.
	CA []byte
}

// Chart is a chart in memory.
type Chart struct {
	archive  []byte
	metadata chart.Metadata
}

// Name is the chart's own name.
func (c *Chart) Name() string { return c.metadata.Name }

// Version includes the digest's stamp, if the Source asked for one.
func (c *Chart) Version() string { return c.metadata.Version }

// AppVersion is the version of what the chart installs.
func (c *Chart) AppVersion() string { return c.metadata.AppVersion }

// load returns a copy for one Helm action, since actions modify their chart.
func (c *Chart) load() (*chart.Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(c.archive))
	if err != nil {
		return nil, err
	}
	loaded.Metadata.Version = c.metadata.Version
	return loaded, nil
}

// Pull downloads a chart. It is anonymous unless src has credentials: the
// logins of Docker and Helm on this machine are ones that Flux would not have.
func Pull(ctx context.Context, src Source) (*Chart, error) {
	silenceHelm()
	address, err := url.Parse(src.URL)
	if err != nil || address.Host == "" || address.User != nil || !slices.Contains([]string{"oci", "https", "http"}, address.Scheme) {
		// The address is not repeated, since it may hold a password.
		return nil, report.Errorf(report.Usage, "the chart's address is not an oci:// or https:// URL without credentials").
			WithHint("write it like oci://ghcr.io/controlplaneio-fluxcd/charts/flux-operator")
	}
	client, err := src.httpClient()
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()

	var archive []byte
	var digest string
	if address.Scheme == "oci" {
		archive, digest, err = src.fromRegistry(ctx, client)
	} else {
		archive, err = src.fromRepository(ctx, client, address)
	}
	if err != nil {
		return nil, src.explain(err)
	}
	return src.open(archive, digest)
}

func (s Source) open(archive []byte, digest string) (*Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, s.notAChart().WithDetails(err.Error())
	}
	pulled := &Chart{archive: archive, metadata: *loaded.Metadata}
	if s.StampDigest && digest != "" {
		version, err := semver.NewVersion(pulled.Version())
		if err != nil {
			return nil, s.notAChart().WithDetails(err.Error())
		}
		pulled.metadata.Version = semver.New(version.Major(), version.Minor(), version.Patch(), version.Prerelease(), digest[:12]).String()
	}
	return pulled, nil
}

// location is the chart's address, for messages and for registries.
func (s Source) location() string {
	return strings.TrimSuffix(strings.TrimSuffix(s.URL, "/")+"/"+s.Chart, "/")
}

func (s Source) httpClient() (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	if len(s.CA) > 0 {
		pool, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("cannot load the system's certificates: %w", err)
		}
		if !pool.AppendCertsFromPEM(s.CA) {
			return nil, report.Errorf(report.Usage, "the CA for %s holds no PEM certificate", s.location()).
				WithHint("give a file with a -----BEGIN CERTIFICATE----- block")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: pool}
	}
	return &http.Client{Transport: retry.NewTransport(transport)}, nil
}

// download reads and closes body.
func download(body io.ReadCloser) ([]byte, error) {
	defer func() { _ = body.Close() }()
	return io.ReadAll(http.MaxBytesReader(nil, body, maxDownload))
}

// newest picks among versions, in which OCI spells "+" as "_", the highest
// that s.Version allows.
func (s Source) newest(versions []string) (string, error) {
	parse := func(version string) *semver.Version {
		parsed, _ := semver.NewVersion(strings.ReplaceAll(version, "_", "+"))
		return parsed
	}
	versions = slices.DeleteFunc(slices.Clone(versions), func(version string) bool {
		return strings.Count(version, ".") < 2 || parse(version) == nil
	})
	slices.SortStableFunc(versions, func(a, b string) int { return parse(b).Compare(parse(a)) })

	wanted := s.Version
	if wanted == "" {
		wanted = "*"
	}
	if allowed, err := semver.NewConstraint(wanted); err == nil {
		if i := slices.IndexFunc(versions, func(version string) bool { return allowed.Check(parse(version)) }); i >= 0 {
			return versions[i], nil
		}
	}
	if len(versions) == 0 {
		return "", s.missing()
	}
	return "", report.Errorf(report.Refused, "chart %s has no version %s", s.location(), wanted).
		WithDetails("newest versions: " + strings.Join(versions[:min(5, len(versions))], ", ")).
		WithHint("choose a version that exists")
}

func (s Source) missing() *report.Error {
	return report.Errorf(report.Refused, "there is no chart at %s", s.location()).
		WithHint("check the address and the chart's name")
}

func (s Source) notAChart() *report.Error {
	return report.Errorf(report.Refused, "%s is not a Helm chart", s.location()).
		WithHint("check that the address is the chart's, and not that of an image or of manifests")
}

// refusal explains an HTTP status. Registries answer for a repository that
// does not exist as they do for a private one.
func (s Source) refusal(status int) error {
	switch status {
	case http.StatusNotFound:
		return s.missing()
	case http.StatusUnauthorized, http.StatusForbidden:
		return report.Errorf(report.Refused, "chart %s does not exist or needs other credentials", s.location()).
			WithHint("check the address; a private chart's source needs a secretRef whose Secret is in git or in the cluster")
	}
	return fmt.Errorf("the server answers %d %s", status, http.StatusText(status))
}

func (s Source) explain(err error) error {
	if explained, ok := errors.AsType[*report.Error](err); ok {
		return explained
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return s.notAChart().WithDetails(fmt.Sprintf("it is larger than %d MiB", maxDownload>>20))
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return report.Errorf(report.Refused, "cannot pull chart %s: %w", s.location(), invalid).
			WithHint("if the current time is wrong, turn on time sync: `timedatectl set-ntp true`")
	}
	problem := report.Errorf(report.Failed, "cannot pull chart %s: %w", s.location(), err)
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return problem.WithHint("give the certificate of the server's authority: its source needs a certSecretRef")
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return problem.WithHint("the registry speaks plain HTTP: its source needs `insecure: true`")
	}
	return problem.WithHint("check the address, and this machine's network, DNS and proxy settings; then run the command again")
}
