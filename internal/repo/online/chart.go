package online

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/registry"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Chart pulls a release's chart from an OCIRepository or a HelmRepository. It gives nil for any other source.
func (r *Reader) Chart(t *tree.Tree, release tree.Release) (*helm.Chart, error) {
	source, data := release.Source, dataOf(t)
	switch {
	case source == nil:
		return nil, nil
	case isVague(release.URL, release.ChartPath, release.Version, release.Digest):
		return nil, errors.New("its address or version is a variable or ciphertext that is not known")
	case source.GetKind() == flux.OCIRepository:
		artifact, q := artifactOf(source, data)
		return ask(r, q, func(ctx context.Context) (*helm.Chart, error) { return r.charts.PullArtifact(ctx, artifact) })
	case source.GetKind() == flux.HelmRepository:
		wanted := helm.Source{URL: release.URL, Chart: release.ChartPath, Version: release.Version}
		return r.fromRepository(wanted, source, data, tree.IsConfidential(release.Object, data, wanted.Chart, wanted.Version))
	}
	return nil, nil
}

// Dependency pulls a chart that a folder depends on. As in Flux, it takes the
// login of a HelmRepository with that address beside the release's source.
func (r *Reader) Dependency(t *tree.Tree, release tree.Release, wanted helm.Source) (*helm.Chart, error) {
	for _, repository := range t.OfKind(flux.SourceGroup, flux.HelmRepository) {
		address := nested.Text(repository.Unstructured, "spec", "url")
		if repository.GetNamespace() == release.SourceRef.Namespace && strings.TrimRight(address, "/") == strings.TrimRight(wanted.URL, "/") {
			return r.fromRepository(wanted, repository, dataOf(t), false)
		}
	}
	return ask(r, question{address: wanted.URL, about: wanted}, func(ctx context.Context) (*helm.Chart, error) { return r.charts.Pull(ctx, wanted) })
}

func (r *Reader) fromRepository(wanted helm.Source, repository *tree.Object, data func(tree.Ref) map[string]string, confidential bool) (*helm.Chart, error) {
	a := accessOf(repository, data)
	wanted.Username, wanted.Password, wanted.DockerConfig = a.login["username"], a.login["password"], []byte(a.login[".dockerconfigjson"])
	wanted.CA = []byte(cmp.Or(a.trust["ca.crt"], a.login["caFile"]))
	wanted.Insecure = nested.Bool(repository.Unstructured, "spec", "insecure")
	// The login would go to the hosts that the index names, and pilotlight sends it to none of them.
	a.lacking = a.lacking || nested.Bool(repository.Unstructured, "spec", "passCredentials")
	q := question{address: wanted.URL, about: wanted, access: a, confidential: confidential || tree.IsConfidential(repository, data, wanted.URL)}
	return ask(r, q, func(ctx context.Context) (*helm.Chart, error) { return r.charts.Pull(ctx, wanted) })
}

func artifactOf(source *tree.Object, data func(tree.Ref) map[string]string) (registry.Source, question) {
	a := accessOf(source, data)
	artifact := registry.SourceOf(source.Unstructured, a.login, a.trust)
	return artifact, question{
		address: artifact.URL, about: artifact, access: a,
		confidential: tree.IsConfidential(source, data, artifact.URL, artifact.Tag, artifact.SemVer, artifact.Digest),
	}
}
