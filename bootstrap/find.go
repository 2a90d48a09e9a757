package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/locate"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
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
	var cluster locate.Cluster
	found := Found{Repository: opts.Repository}
	if !opts.NoCluster {
		cluster, found.ClusterFault = locate.Glance(ctx, opts.Cluster.config(nil))
		found.reader, found.NoFlux = cluster.Reader, found.ClusterFault == nil && cluster.URL == ""
	}
	if ctx.Err() != nil {
		return found, ctx.Err()
	}
	repository, err := cluster.Repository(remote.Options(opts.Repository), opts.Dir, opts.Events)
	found.Repository = RepositoryOptions(repository)
	return found, err
}

// FollowedURL gives the address of the repository that a cluster follows,
// without any credential, or "" if it follows none.
func FollowedURL(ctx context.Context, opts ClusterOptions, events func(Event)) (string, error) {
	cluster, err := locate.Glance(ctx, opts.config(events))
	if err != nil {
		return "", err
	}
	return cluster.Address(), nil
}
