package registry

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// LookUp lists, sorted, the platforms that an image is built for, such as
// "linux/arm64". The list is empty if the image does not say. It always asks the
// registry whether the image is there, and downloads no layer.
func LookUp(ctx context.Context, image string, access Access, cache *download.Cache) (platforms []string, err error) {
	ref, err := name.ParseReference(image)
	if err != nil {
		return nil, report.Errorf(report.Usage, "%q is not the name of an image", image).WithHint("write it as host/path:tag, in lower case")
	}
	err = access.converse(ctx, ref.Context(), cache, "image "+image, func(ctx context.Context, s session) error {
		pinned, err := s.resolve(ctx, ref)
		if err != nil {
			return err
		}
		list, err := s.cache.Get(pinned.Name()+" platforms", func() ([]byte, error) {
			builds, err := s.builds(ctx, pinned)
			return []byte(strings.Join(namesOf(builds), " ")), err
		})
		platforms = strings.Fields(string(list))
		return err
	})
	return platforms, err
}

// HostOf gives the registry of an image, or "" for a name that is not valid.
func HostOf(image string) string {
	ref, err := name.ParseReference(image)
	if err != nil {
		return ""
	}
	return ref.Context().RegistryStr()
}

func (s session) builds(ctx context.Context, ref name.Digest) ([]*v1.Platform, error) {
	described, err := s.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if !described.MediaType.IsIndex() {
		image, err := described.Image()
		if err != nil {
			return nil, err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return nil, err
		}
		return []*v1.Platform{config.Platform()}, nil
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(described.Manifest))
	if err != nil {
		return nil, err
	}
	var builds []*v1.Platform
	for _, manifest := range index.Manifests {
		builds = append(builds, manifest.Platform)
	}
	return builds, nil
}

func namesOf(builds []*v1.Platform) []string {
	var names []string
	for _, build := range builds {
		switch {
		case build == nil || build.Architecture == "":
			return nil // It may run anywhere.
		case build.Architecture != "unknown": // That marks an attestation.
			names = append(names, build.OS+"/"+build.Architecture)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
