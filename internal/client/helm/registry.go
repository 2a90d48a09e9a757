package helm

import (
	"context"
	"errors"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/client/registry"
)

// chartLayers are the media types of a chart's archive, now and before Helm 3.7.
var chartLayers = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

// PullArtifact downloads the chart that an OCIRepository selects. Unlike Pull, it takes a tag only as it is spelt.
func (p *Puller) PullArtifact(ctx context.Context, artifact registry.Source) (*Chart, error) {
	if len(artifact.MediaTypes) == 0 {
		artifact.MediaTypes = chartLayers
	}
	layer, err := registry.PullLayer(ctx, artifact, p.Cache)
	if err != nil {
		return nil, err
	}
	return Source{URL: artifact.URL, StampDigest: true}.open(layer.Archive, layer.Digest)
}

// fromRegistry lists the tags only for a range, or to say which ones exist.
// Helm's own registry client takes no context, and reads the user's login files.
func (p *Puller) fromRegistry(ctx context.Context, s Source) (*Chart, error) {
	artifact := registry.Source{
		URL: s.location(), Tag: strings.ReplaceAll(s.Version, "+", "_"), Digest: s.Digest, MediaTypes: chartLayers,
		Access: registry.Access{Username: s.Username, Password: s.Password, DockerConfig: s.DockerConfig, CA: s.CA, Insecure: s.Insecure},
	}
	layer, err := registry.Layer{}, download.ErrGone
	if s.Digest != "" || !isRange(s.Version) {
		layer, err = registry.PullLayer(ctx, artifact, p.Cache)
	}
	if errors.Is(err, download.ErrGone) && s.Digest == "" {
		var tags []string
		if tags, err = registry.Tags(ctx, artifact); err != nil {
			return nil, s.explain(err)
		}
		if artifact.Tag, err = s.newest(tags); err != nil {
			return nil, err
		}
		layer, err = registry.PullLayer(ctx, artifact, p.Cache)
	}
	switch {
	case errors.Is(err, download.ErrGone) && s.Digest != "":
		return nil, download.Errorf(download.ErrGone, "chart %s has no digest %s", s.location(), s.Digest).
			WithHint("correct the digest, or pin the chart by its tag")
	case errors.Is(err, registry.ErrNoLayer):
		return nil, s.notAChart()
	case err != nil:
		return nil, s.explain(err)
	}
	return s.open(layer.Archive, layer.Digest)
}

// isRange tells "0.x" and "" from "0.59.0" and "latest".
func isRange(version string) bool {
	_, notExact := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	_, notRange := semver.NewConstraint(version)
	return version == "" || notExact != nil && notRange == nil
}
