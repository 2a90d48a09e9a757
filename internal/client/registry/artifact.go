package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Source says where an artifact is, in the terms of an OCIRepository.
type Source struct {
	// URL is oci://host/path.
	URL string
	// Digest wins over SemVer, and that over Tag, which defaults to "latest".
	Tag, SemVer, Digest string
	// SemVerFilter is a regular expression for the tags that SemVer chooses from.
	SemVerFilter string
	// MediaTypes select a layer. Without any, the first is taken.
	MediaTypes []string
	Access
}

// SourceOf reads an OCIRepository. login and trust are the data of the Secrets
// that its secretRef and certSecretRef name, and may be nil.
func SourceOf(ociRepository *unstructured.Unstructured, login, trust map[string]string) Source {
	spec := nested.Map(ociRepository, "spec")
	return Source{
		URL: nested.Text(spec, "url"), MediaTypes: strings.Fields(nested.Text(spec, "layerSelector", "mediaType")),
		Tag: nested.Text(spec, "ref", "tag"), Digest: nested.Text(spec, "ref", "digest"),
		SemVer: nested.Text(spec, "ref", "semver"), SemVerFilter: nested.Text(spec, "ref", "semverFilter"),
		Access: Access{
			DockerConfig: []byte(login[".dockerconfigjson"]), CA: []byte(cmp.Or(trust["ca.crt"], trust["caFile"])),
			Insecure: nested.Bool(spec, "insecure"),
		},
	}
}

// ErrNoLayer is an artifact that Source.MediaTypes select nothing of.
var ErrNoLayer = errors.New("no layer of the wanted type")

// Layer is the part of an artifact that a Source selects, still packed.
type Layer struct {
	Archive []byte
	// Tag and Digest are the artifact's. Tag is empty if it was pulled by its digest.
	Tag, Digest string
}

// Revision is the artifact's name in the status of Flux's objects.
func (l Layer) Revision() string { return strings.TrimPrefix(l.Tag+"@"+l.Digest, "@") }

// Artifact is a Layer and its regular files, before any ignore rule.
type Artifact struct {
	Layer
	Files fs.FS
}

// Pull downloads an artifact and unpacks it in memory.
func Pull(ctx context.Context, src Source, cache *download.Cache) (*Artifact, error) {
	layer, err := PullLayer(ctx, src, cache)
	if err != nil {
		return nil, err
	}
	files, err := download.Untar(layer.Archive)
	if err != nil {
		return nil, report.Errorf(report.Refused, "cannot unpack artifact %s: %w", src.URL, err).WithHint("push it with `flux push artifact`")
	}
	return &Artifact{layer, files}, nil
}

// PullLayer always asks the registry which artifact is meant, and takes only the content from the cache.
func PullLayer(ctx context.Context, src Source, cache *download.Cache) (layer Layer, err error) {
	repository, err := src.repository()
	if err != nil {
		return layer, err
	}
	what := fmt.Sprintf("artifact %s %s", src.URL, cmp.Or(src.Digest, src.SemVer, src.Tag, name.DefaultTag))
	err = src.converse(ctx, repository, cache, what, func(ctx context.Context, s session) error {
		ref, err := src.reference(ctx, s, repository)
		if err != nil {
			return err
		}
		if tag, tagged := ref.(name.Tag); tagged {
			layer.Tag = tag.TagStr()
		}
		pinned, err := s.resolve(ctx, ref)
		if err != nil {
			return err
		}
		layer.Digest = pinned.DigestStr()
		layer.Archive, err = s.cache.Get(fmt.Sprint(pinned, src.MediaTypes), func() ([]byte, error) { return s.layer(ctx, pinned, src.MediaTypes) })
		return err
	})
	return layer, err
}

// Tags lists the tags of the repository.
func Tags(ctx context.Context, src Source) (tags []string, err error) {
	repository, err := src.repository()
	if err != nil {
		return nil, err
	}
	err = src.converse(ctx, repository, nil, "artifact "+src.URL, func(ctx context.Context, s session) (err error) {
		tags, err = s.List(ctx, repository)
		return err
	})
	return tags, err
}

func (src Source) repository() (name.Repository, error) {
	var options []name.Option
	if src.Insecure {
		options = append(options, name.Insecure)
	}
	address, isOCI := strings.CutPrefix(src.URL, "oci://")
	repository, err := name.NewRepository(address, options...)
	if !isOCI || err != nil {
		// The address is not repeated, since it may hold a password.
		return repository, report.Errorf(report.Usage, "the address is not that of an OCI repository").
			WithHint("write it as oci://host/path, in lower case, and give the version separately")
	}
	return repository, nil
}

func (src Source) reference(ctx context.Context, s session, repository name.Repository) (name.Reference, error) {
	switch {
	case src.Digest != "":
		return repository.Digest(src.Digest), nil
	case src.SemVer == "":
		return repository.Tag(cmp.Or(src.Tag, name.DefaultTag)), nil
	}
	allowed, rangeErr := semver.NewConstraint(src.SemVer)
	filter, filterErr := regexp.Compile(src.SemVerFilter)
	if err := cmp.Or(rangeErr, filterErr); err != nil {
		return nil, report.Errorf(report.Usage, "cannot choose a version of %s: %w", src.URL, err).WithHint("correct ref.semver or ref.semverFilter")
	}
	tags, err := s.List(ctx, repository)
	if err != nil {
		return nil, err
	}
	var newest *semver.Version
	var chosen string
	for _, tag := range tags {
		// A tag cannot hold a "+", so Helm writes "_".
		version, err := semver.StrictNewVersion(strings.TrimPrefix(strings.ReplaceAll(tag, "_", "+"), "v"))
		if err == nil && filter.MatchString(tag) && allowed.Check(version) && (newest == nil || version.GreaterThan(newest)) {
			newest, chosen = version, tag
		}
	}
	if newest == nil {
		return nil, download.Errorf(download.ErrGone, "artifact %s has no version %s", src.URL, src.SemVer).WithHint("choose a version that exists")
	}
	return repository.Tag(chosen), nil
}

func (s session) layer(ctx context.Context, artifact name.Digest, mediaTypes []string) ([]byte, error) {
	described, err := s.Get(ctx, artifact)
	if err != nil {
		return nil, err
	}
	image, err := described.Image()
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(layer v1.Descriptor) bool {
		return len(mediaTypes) == 0 || slices.Contains(mediaTypes, string(layer.MediaType))
	})
	if i < 0 {
		return nil, report.Errorf(report.Refused, "artifact %s has %w", artifact.Repository, ErrNoLayer).WithHint("check the address and layerSelector")
	}
	// Unlike the image's own layer, this one follows no address in the manifest.
	layer, err := s.Layer(ctx, artifact.Digest(manifest.Layers[i].Digest.String()))
	if err != nil {
		return nil, err
	}
	content, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	return download.ReadAll(content)
}
