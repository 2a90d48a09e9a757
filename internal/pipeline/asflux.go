package pipeline

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// OpenAsFlux reads git with the cluster's own credential and keys, and so asks the user for nothing.
func OpenAsFlux(ctx context.Context, cluster *kube.Client, present *live.Flux) (*Snapshot, error) {
	target, err := remote.Parse(remote.Options{URL: present.Reader().URL}, nil, nil)
	if err != nil {
		return nil, err
	}
	clone, err := target.Open(ctx, present.Reader)
	if err != nil {
		return nil, err
	}
	inCluster := func(ref report.Ref) (*unstructured.Unstructured, error) { return cluster.Get(ctx, "v1", ref) }
	repository, _ := NewRepository(clone, clone.Git.FS(), present.Keys, inCluster, nil)
	repository.Tree() // It is safe for concurrent reads from here on.
	return &Snapshot{Repository: repository, Cluster: cluster, Live: present}, nil
}
