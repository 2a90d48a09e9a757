package helm

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// chartLayers are the media types of a chart's archive, now and before Helm 3.7.
var chartLayers = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

// fromRegistry returns the archive and the hex digest of its manifest. Helm's
// own registry client takes no context, and reads the user's login files.
func (s Source) fromRegistry(ctx context.Context, client *http.Client) (archive []byte, digest string, err error) {
	repo, err := s.openRegistry(client)
	if err != nil {
		return nil, "", err
	}
	archive, digest, err = s.fetchWanted(ctx, repo)
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		err = s.refusal(answer.StatusCode)
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		err = s.refusal(http.StatusUnauthorized)
	}
	return archive, digest, err
}

func (s Source) openRegistry(client *http.Client) (*remote.Repository, error) {
	repo, err := remote.NewRepository(strings.TrimPrefix(s.location(), "oci://"))
	if err != nil || repo.Reference.Reference != "" {
		return nil, report.Errorf(report.Usage, "%s is not the address of an OCI repository", s.location()).
			WithHint("write it as oci://host/path/chart, in lower case, and give the version separately")
	}
	authorized := &auth.Client{Client: client, Cache: auth.NewCache(), Header: http.Header{"User-Agent": {"pilotlight"}}}
	switch {
	case len(s.DockerConfig) > 0:
		store, err := credentials.NewMemoryStoreFromDockerConfig(s.DockerConfig)
		if err != nil {
			// The parser's own words may quote a password.
			return nil, report.Errorf(report.Refused, "the credentials for %s are not a valid .dockerconfigjson", s.location()).
				WithHint("make that Secret again with `kubectl create secret docker-registry`")
		}
		authorized.Credential = credentials.Credential(store)
	case s.Password != "":
		authorized.Credential = auth.StaticCredential(repo.Reference.Registry, auth.Credential{Username: s.Username, Password: s.Password})
	}
	repo.Client, repo.PlainHTTP = authorized, s.Insecure
	return repo, nil
}

// fetchWanted lists the tags only for a range, or to say which ones exist.
func (s Source) fetchWanted(ctx context.Context, repo *remote.Repository) ([]byte, string, error) {
	if s.Digest != "" {
		archive, digest, err := s.fetch(ctx, repo, s.Digest)
		if isAbsent(err) {
			err = report.Errorf(report.Refused, "chart %s has no digest %s", s.location(), s.Digest).
				WithHint("correct the digest, or pin the chart by its tag")
		}
		return archive, digest, err
	}
	if !isRange(s.Version) {
		if archive, digest, err := s.fetch(ctx, repo, strings.ReplaceAll(s.Version, "+", "_")); !isAbsent(err) {
			return archive, digest, err
		}
	}
	tags, err := registry.Tags(ctx, repo)
	if err != nil {
		return nil, "", err
	}
	tag, err := s.newest(tags)
	if err != nil {
		return nil, "", err
	}
	return s.fetch(ctx, repo, tag)
}

func isAbsent(err error) bool {
	return errors.Is(err, errdef.ErrNotFound) || errors.Is(err, errdef.ErrInvalidReference)
}

// isRange tells "0.x" and "" from "0.59.0" and "latest".
func isRange(version string) bool {
	_, notExact := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	_, notRange := semver.NewConstraint(version)
	return version == "" || notExact != nil && notRange == nil
}

func (s Source) fetch(ctx context.Context, repo *remote.Repository, reference string) ([]byte, string, error) {
	described, body, err := repo.FetchReference(ctx, reference)
	if err != nil {
		return nil, "", err
	}
	text, err := download(body)
	if err != nil {
		return nil, "", err
	}
	if described.Digest.Algorithm().FromBytes(text) != described.Digest {
		return nil, "", content.ErrMismatchedDigest
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return nil, "", s.notAChart()
	}
	i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool {
		return slices.Contains(chartLayers, layer.MediaType) && layer.Size <= maxDownload
	})
	if i < 0 {
		return nil, "", s.notAChart()
	}
	archive, err := content.FetchAll(ctx, repo, manifest.Layers[i])
	return archive, described.Digest.Encoded(), err
}
