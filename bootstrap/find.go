package bootstrap

import (
	"context"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// FindOptions are the options of FindRepository.
type FindOptions struct {
	// Repository is what the user has said of it.
	Repository RepositoryOptions
	Cluster    ClusterOptions
	// NoCluster goes by the clone alone.
	NoCluster bool
	// Dir may be in a clone. It defaults to the current folder.
	Dir    string
	Events func(Event)
}

// Found is the result of FindRepository.
type Found struct {
	// Repository has no URL if none was given or found.
	Repository RepositoryOptions
	// ClusterFault says why the cluster could not be read, and NoFlux that it
	// could and follows nothing.
	ClusterFault error
	NoFlux       bool

	reader remote.Reader
}

// ForReading gives the Repository to Check and ListSecrets, which ask no cluster:
// with the branch that Flux follows and, if the user gave none, its credential.
func (f Found) ForReading() RepositoryOptions {
	return RepositoryOptions(f.reader.Complete(remote.Options(f.Repository)))
}

// FindRepository completes options that have no URL from what the cluster
// follows, or else from the clone around Dir. It refuses if the two disagree.
func FindRepository(ctx context.Context, opts FindOptions) (Found, error) {
	found := Found{Repository: opts.Repository}
	var clues remote.Clues
	if !opts.NoCluster {
		clues.Context, found.reader, found.ClusterFault = glance(ctx, opts.Cluster.config(nil))
		clues.Followed, found.NoFlux = found.reader.Following, found.ClusterFault == nil && found.reader.URL == ""
	}
	if ctx.Err() != nil || opts.Repository.URL != "" {
		return found, ctx.Err()
	}
	clues.Clone = remote.Around(opts.Dir)
	repository, err := clues.Find(remote.Options(opts.Repository), opts.Events)
	found.Repository = RepositoryOptions(repository)
	return found, err
}

// glance reads what a cluster follows, and does not wait long for one that is dead.
func glance(ctx context.Context, config kube.Config) (string, remote.Reader, error) {
	const patience = 15 * time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, patience, report.Errorf(report.Failed, "it did not answer within %s", patience).
		WithHint("check that the server is on, and that the kubeconfig has its address"))
	defer cancel()
	cluster, err := kube.Connect(ctx, config)
	if err != nil {
		return "", remote.Reader{}, err
	}
	present, err := live.Read(ctx, cluster)
	return cluster.Context(), present.Reader(), err
}
