package helm

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"

	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/report"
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
	files    []*loader.BufferedFile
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
	loaded, err := loader.LoadFiles(c.files)
	if err != nil {
		return nil, err
	}
	loaded.Metadata.Version = c.metadata.Version
	return loaded, nil
}

func chartOf(files []*loader.BufferedFile) (*Chart, error) {
	silenceHelm()
	loaded, err := loader.LoadFiles(files)
	if err != nil {
		return nil, err
	}
	return &Chart{files: files, metadata: *loaded.Metadata}, nil
}

func unpack(archive []byte) (*Chart, error) {
	files, err := loader.LoadArchiveFiles(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	return chartOf(files)
}

// Puller pulls many charts, and reads each repository's index once. It is safe for concurrent use.
type Puller struct {
	// Cache may be nil.
	Cache   *download.Cache
	indexes sync.Map
	parsing sync.Mutex
}

// Pull downloads one chart, with no cache.
func Pull(ctx context.Context, src Source) (*Chart, error) { return new(Puller).Pull(ctx, src) }

// Pull downloads a chart. It is anonymous unless src has credentials: the
// logins of Docker and Helm on this machine are ones that Flux would not have.
// Its errors match download.ErrGone and download.ErrLogin.
func (p *Puller) Pull(ctx context.Context, src Source) (*Chart, error) {
	address, err := url.Parse(src.URL)
	if err != nil || address.Host == "" || address.User != nil || !slices.Contains([]string{"oci", "https", "http"}, address.Scheme) {
		// The address is not repeated, since it may hold a password.
		return nil, report.Errorf(report.Usage, "the chart's address is not an oci:// or https:// URL without credentials").
			WithHint("write it like oci://ghcr.io/controlplaneio-fluxcd/charts/flux-operator")
	}
	ctx, cancel := context.WithTimeout(ctx, download.Timeout)
	defer cancel()
	if address.Scheme == "oci" {
		return p.fromRegistry(ctx, src)
	}
	return p.fromRepository(ctx, src, address)
}

func (s Source) open(archive []byte, digest string) (*Chart, error) {
	pulled, err := unpack(archive)
	if err != nil {
		return nil, s.notAChart().WithDetails(err.Error())
	}
	if _, hex, found := strings.Cut(digest, ":"); found && s.StampDigest {
		version, err := semver.NewVersion(pulled.Version())
		if err != nil {
			return nil, s.notAChart().WithDetails(err.Error())
		}
		pulled.metadata.Version = semver.New(version.Major(), version.Minor(), version.Patch(), version.Prerelease(), hex[:12]).String()
	}
	return pulled, nil
}

// location is the chart's address, for messages and for registries.
func (s Source) location() string {
	return strings.TrimSuffix(strings.TrimSuffix(s.URL, "/")+"/"+s.Chart, "/")
}

// newest picks among versions, in which OCI spells "+" as "_", the highest
// that s.Version allows.
func (s Source) newest(versions []string) (string, error) {
	if slices.Contains(versions, s.Version) {
		return s.Version, nil
	}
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
	return "", download.Errorf(download.ErrGone, "chart %s has no version %s", s.location(), wanted).
		WithDetails("newest versions: " + strings.Join(versions[:min(5, len(versions))], ", ")).
		WithHint("choose a version that exists")
}

func (s Source) missing() *report.Error {
	return download.Errorf(download.ErrGone, "there is no chart at %s", s.location()).
		WithHint("check the address and the chart's name")
}

func (s Source) notAChart() *report.Error {
	return report.Errorf(report.Refused, "%s is not a Helm chart", s.location()).
		WithHint("check that the address is the chart's, and not that of an image or of manifests")
}

// explain words the failure of a request. Registries answer for a repository
// that does not exist as they do for a private one.
func (s Source) explain(err error) error {
	switch {
	case errors.Is(err, download.ErrGone):
		return s.missing()
	case errors.Is(err, download.ErrLogin):
		return download.Errorf(download.ErrLogin, "chart %s does not exist or needs other credentials", s.location()).
			WithHint("check the address; a private chart's source needs a secretRef whose Secret is in git or in the cluster")
	}
	return download.Explain("chart "+s.location(), err)
}
