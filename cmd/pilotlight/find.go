package main

import (
	"context"
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/repo/workcopy"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// findRepository completes options that name no repository, from the cluster or
// else from the clone around the current folder. The URL stays empty if neither has one.
func (a *app) findRepository(ctx context.Context, given bootstrap.RepositoryOptions, cluster bootstrap.ClusterOptions) (bootstrap.RepositoryOptions, error) {
	if given.URL != "" {
		return given, nil
	}
	found, err := bootstrap.FindRepository(ctx, bootstrap.FindOptions{Repository: given, Cluster: cluster, Events: a.ui.Event})
	a.clusterFault = found.ClusterFault
	return found.Repository, err
}

// findForUp does not ask the kubeconfig's cluster where that is not the one to be built.
func (a *app) findForUp(ctx context.Context, opts bootstrap.UpOptions, namesServers bool) (bootstrap.RepositoryOptions, error) {
	if opts.NamesRepository() {
		return opts.Repository, nil
	}
	found, err := bootstrap.FindRepository(ctx, bootstrap.FindOptions{
		Repository: opts.Repository, Cluster: opts.Cluster, NoCluster: opts.Rehearsal.Enabled || namesServers, Events: a.ui.Event,
	})
	return found.Repository, err
}

// blameCluster adds to "no repository is given" why the cluster could not name one.
func (a *app) blameCluster(err error) error {
	if a.clusterFault != nil && slices.ContainsFunc(report.Split(err), func(problem *report.Error) bool { return report.Wanted(problem) == "url" }) {
		return errors.Join(a.clusterFault, err)
	}
	return err
}

// findWithOrWithoutCluster sets NoCluster if there is no Flux to work with. A
// --kubeconfig or --context that names nothing is a slip, and is still an error.
func (a *app) findWithOrWithoutCluster(ctx context.Context, opts *bootstrap.AmendOptions) error {
	found, err := bootstrap.FindRepository(ctx, bootstrap.FindOptions{Repository: opts.Repository, Cluster: opts.Cluster, NoCluster: opts.NoCluster, Events: a.ui.Event})
	opts.Repository = found.Repository
	switch fault := found.ClusterFault; {
	case err != nil:
		return err
	case report.CodeOf(fault) == report.Usage && opts.Cluster != bootstrap.ClusterOptions{}:
		return fault
	case fault != nil:
		a.ui.Event(report.Message{Level: report.Warning, Text: "going on without a cluster: " + fault.Error()})
	case found.NoFlux:
		a.ui.Event(report.Message{Level: report.Warning, Text: "going on without the cluster, since it has no Flux yet"})
	default:
		return nil
	}
	opts.NoCluster = true
	return nil
}

// findForReading is for a folder that holds no cluster's files. Outside any git
// repository, the cluster's is read in its place. The URL stays empty if there is none.
func (a *app) findForReading(ctx context.Context, flags repositoryFlags, cluster bootstrap.ClusterOptions) (none bootstrap.RepositoryOptions, _ error) {
	if _, _, inRepository := workcopy.Root("."); inRepository {
		return none, nil
	}
	given, err := flags.read(a)
	if err != nil {
		return none, err
	}
	found, err := bootstrap.FindRepository(ctx, bootstrap.FindOptions{Repository: given, Cluster: cluster, Events: a.ui.Event})
	return found.ForReading(), err
}

// adviseToPull follows a push, which pilotlight makes from memory and not from the user's clone.
func (a *app) adviseToPull(repository bootstrap.RepositoryOptions, commit string) {
	url, err := git.ParseURL(repository.URL)
	if commit != "" && !repository.PullRequest && err == nil && remote.InCloneOf(".", url.WithoutAlias()) {
		a.ui.Event(report.Message{Level: report.Info, Text: "Your clone does not have this commit yet: run `git pull`."})
	}
}
