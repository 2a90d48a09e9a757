package bootstrap

import (
	"context"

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
// It changes no object of the cluster, and a second call writes nothing.
func Adopt(ctx context.Context, opts AdoptOptions) (AdoptResult, error) {
	r := newRunOnGit(AmendOptions{RunOptions: opts.RunOptions, Cluster: opts.Cluster, Repository: opts.Repository, Keys: opts.Keys})
	adoption, err := adopt.Parse(opts.Names)
	r.note(err)

	result, err := r.execute(ctx, func() []pipeline.Step {
		return []pipeline.Step{
			preflight.SameTarget(),
			adopt.RunsFromRepository(),
			pipeline.StopIfRefused,
			adoption.Step(agekey.New(r.Keys)),
			r.publisher.Step(),
		}
	})
	return AdoptResult{Gaps: adoption.Gaps, Changes: result.Changes, Commit: result.Commit}, err
}
