package bootstrap

import (
	"cmp"
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/locate"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/adopt"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/preflight"
)

// AdoptOptions are the options of Adopt. Only Repository.URL is required.
type AdoptOptions struct {
	RunOptions
	Cluster    ClusterOptions
	Repository RepositoryOptions
	Keys       KeyOptions
	// Names are the Secrets or ConfigMaps to commit, each as NAMESPACE/NAME. With
	// none, all that were made by hand are, and all keys.
	Names []string
	// Hosts, if any are named, are listed in git with the k3s that they run. The
	// cluster is then theirs, and Repository.URL may be left to it.
	Hosts HostOptions
}

// Gap is a difference between a living cluster and its rebuild.
type Gap = report.Gap

// AdoptResult is what Adopt has found and done, also when it failed.
type AdoptResult struct {
	// Gaps are those from before the commit.
	Gaps []Gap `json:"gaps"`
	// Changes are those that were made or, in a dry run, planned.
	Changes []Change `json:"changes"`
	// Commit is the one that was pushed, if any.
	Commit string `json:"commit"`
}

// Adopt compares a living cluster with git, and commits, encrypted, the Secrets,
// ConfigMaps and Namespaces that a rebuild would lack. Up creates them again.
// It changes no object of the cluster and no host, and a second call writes nothing.
func Adopt(ctx context.Context, opts AdoptOptions) (AdoptResult, error) {
	adoption, namesErr := adopt.Parse(opts.Names)
	members, membersErr := machine.ParseMembers(opts.Hosts.Servers, opts.Hosts.Agents)
	cluster, err := opts.Cluster.config(opts.Events), errors.Join(namesErr, membersErr)
	if len(members) > 0 && err == nil && opts.Timeout >= 0 {
		dialer := ssh.NewDialer(opts.Hosts.SSH, opts.Events)
		defer dialer.Close()
		if cluster, err = adoption.Visit(ctx, dialer, members, cluster, cmp.Or(opts.Timeout, DefaultTimeout)); err != nil {
			return AdoptResult{Gaps: adoption.Gaps, Changes: []Change{}}, err
		}
		if opts.Repository.URL == "" {
			followed, _ := locate.Glance(ctx, cluster) // With none, the run says that it lacks a repository.
			opts.Repository.URL = followed.URL
		}
	}
	r := newRunOnGit(AmendOptions{RunOptions: opts.RunOptions, Cluster: opts.Cluster, Repository: opts.Repository, Keys: opts.Keys})
	r.Cluster = cluster
	r.note(err)

	result, err := r.execute(ctx, func() []pipeline.Step {
		return []pipeline.Step{
			preflight.SameTarget(),
			adoption.RunsFromRepository(),
			pipeline.StopIfRefused,
			adoption.Step(agekey.New(r.Keys)),
			r.publisher.Step(),
		}
	})
	return AdoptResult{Gaps: adoption.Gaps, Changes: result.Changes, Commit: result.Commit}, err
}
