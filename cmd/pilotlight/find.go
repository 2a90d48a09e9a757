package main

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// findRepository completes options that name no repository, from the cluster or
// else from the clone around the current folder. The URL stays empty if neither has one.
func (a *app) findRepository(ctx context.Context, given bootstrap.RepositoryOptions, cluster bootstrap.ClusterOptions) (bootstrap.RepositoryOptions, error) {
	if given.URL != "" {
		return given, nil
	}
	found, err := bootstrap.FindRepository(ctx, bootstrap.FindOptions{Repository: given, Cluster: cluster, Events: a.ui.Event})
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

// findOnCluster is findRepository for a command that cannot do without the
// cluster. One that does not answer is then the fault to report.
func (a *app) findOnCluster(ctx context.Context, given bootstrap.RepositoryOptions, cluster bootstrap.ClusterOptions) (bootstrap.RepositoryOptions, error) {
	if given.URL != "" {
		return given, nil
	}
	found, err := bootstrap.FindRepository(ctx, bootstrap.FindOptions{Repository: given, Cluster: cluster, Events: a.ui.Event})
	if err == nil && found.Repository.URL == "" {
		err = found.ClusterFault
	}
	return found.Repository, err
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

// adviseToPull follows a push, which pilotlight makes from memory and not from the user's clone.
func (a *app) adviseToPull(repository bootstrap.RepositoryOptions, commit string) {
	url, err := git.ParseURL(repository.URL)
	if commit != "" && !repository.PullRequest && err == nil && remote.Around(".").IsCloneOf(url) {
		a.ui.Event(report.Message{Level: report.Info, Text: "Your clone does not have this commit yet: run `git pull`."})
	}
}
