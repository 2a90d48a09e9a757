package adopt

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Missing lists what a rebuild is sure to lack. It reads git with the cluster's
// own credential and keys, and asks for nothing. Where those keys do not open an
// adopted copy, it counts as up to date.
func Missing(ctx context.Context, cluster *kube.Client) ([]report.Gap, error) {
	present, err := live.Read(ctx, cluster)
	if err := errors.Join(err, live.RefuseRehearsal(ctx, cluster)); err != nil {
		return nil, err
	}
	target, err := remote.Parse(remote.Options{URL: present.Reader().URL}, nil, nil)
	if err != nil {
		return nil, err
	}
	clone, err := target.Open(ctx, present.Reader)
	if err != nil {
		return nil, err
	}
	inCluster := func(ref report.Ref) (*unstructured.Unstructured, error) { return cluster.Get(ctx, "v1", ref) }
	repository, _ := pipeline.NewRepository(clone, clone.Git.FS(), present.Keys, inCluster, nil)

	// Any key of the root that was not adopted may be the one that the user keeps.
	own := present.Keys
	for _, inGit := range repository.Tree().Adopted {
		own = keyring.Without(own, keyring.InSecret(nested.Bytes(inGit.Unstructured)).Recipients())
	}
	found, err := takeSurvey(ctx, &pipeline.Snapshot{Repository: repository, Cluster: cluster, Live: present}, own)
	if err != nil {
		return nil, err
	}
	return sets.Where(found.report(), func(g report.Gap) bool { return g.State == report.Adoptable || g.State == report.Manual }), nil
}
