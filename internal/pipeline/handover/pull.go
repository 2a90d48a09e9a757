package handover

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Pull gathers all that helm-controller will render the release from.
func Pull(ctx context.Context, s *pipeline.Snapshot, release tree.Release) (helm.Release, error) {
	object := release.Object.Unstructured
	wanted := helm.Release{
		Name: release.Name, Namespace: release.TargetNamespace, StorageNamespace: release.StorageNamespace,
		Owner:             release.Object.Ref(),
		PostRenderers:     nested.Value[[]any](object, "spec", "postRenderers"),
		CommonLabels:      nested.TextMap(object, "spec", "commonMetadata", "labels"),
		CommonAnnotations: nested.TextMap(object, "spec", "commonMetadata", "annotations"),
	}
	var err error
	if wanted.Values, err = s.Tree().Values(release.Object); err != nil {
		return wanted, report.Errorf(report.Refused, "cannot tell the values of %s: %w", wanted.Owner, err).
			WithHint("commit what %s names under valuesFrom", release.Object.File)
	}
	err = s.Track("Pull the chart "+release.Chart, func() (string, error) {
		loaded, defaults, err := chart.Load(s.Tree(), release, puller{ctx, s})
		if _, explained := errors.AsType[*report.Error](err); explained {
			return "", err
		} else if loaded == nil || err != nil {
			return "", report.Errorf(report.Refused, "cannot read the chart %s: %w", release.Chart, cmp.Or(err, fs.ErrNotExist)).
				WithHint("correct the chart's path, or its valuesFiles, in %s", release.Object.File)
		}
		wanted.Chart, wanted.Values = loaded, tree.MergeValues(defaults, wanted.Values)
		return loaded.Version(), nil
	})
	return wanted, err
}

// puller gets what git does not hold, with the logins that Flux will have.
type puller struct {
	ctx      context.Context
	snapshot *pipeline.Snapshot
}

func (p puller) Chart(_ *tree.Tree, release tree.Release) (*helm.Chart, error) {
	source, err := chartSource(p.ctx, p.snapshot, release)
	if err != nil {
		return nil, err
	}
	return helm.Pull(p.ctx, source)
}

func (p puller) Dependency(_ *tree.Tree, _ tree.Release, wanted helm.Source) (*helm.Chart, error) {
	return helm.Pull(p.ctx, wanted)
}

func chartSource(ctx context.Context, s *pipeline.Snapshot, release tree.Release) (helm.Source, error) {
	source := helm.Source{URL: release.URL, Version: release.Version, Digest: release.Digest}
	switch {
	case release.Source != nil && release.SourceRef.Kind == flux.OCIRepository:
		source.StampDigest = true
	case release.Source != nil && release.SourceRef.Kind == flux.HelmRepository:
		source.Chart = release.Chart
	default:
		return source, report.Errorf(report.Refused, "cannot pull the chart %s from %s", release.Chart, release.SourceRef).
			WithHint("in %s, name an OCIRepository or a HelmRepository that the repository defines", release.Object.File)
	}

	object := release.Source.Unstructured
	login, err := secretOf(ctx, s, object, "secretRef")
	if err != nil {
		return source, err
	}
	trust, err := secretOf(ctx, s, object, "certSecretRef")
	source.Insecure = nested.Bool(object, "spec", "insecure")
	source.Username, source.Password = login["username"], strings.TrimSpace(login["password"])
	source.DockerConfig, source.CA = []byte(login[corev1.DockerConfigJsonKey]), []byte(trust["ca.crt"])
	s.Conceal(source.Password)
	return source, err
}

// secretOf reads a Secret that a source names from git, or else from the cluster.
// The step that seeds Secrets reports one that neither has.
func secretOf(ctx context.Context, s *pipeline.Snapshot, source *unstructured.Unstructured, field string) (map[string]string, error) {
	ref := report.SecretRef(source.GetNamespace(), nested.Text(source, "spec", field, "name"))
	if ref.Name == "" {
		return nil, nil
	}
	if inGit := s.Login(ref); inGit != nil {
		return nested.Data(inGit.Unstructured), nil
	}
	present, err := s.Cluster.Get(ctx, "v1", ref)
	return nested.Data(present), err
}
