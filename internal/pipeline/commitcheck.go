package pipeline

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/commitguard"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// checkCommit is what every command passes before it pushes. It also returns
// the findings of `check` that are among its refusals.
func checkCommit(ctx context.Context, s *Snapshot) ([]report.Finding, error) {
	if s.NoCommit {
		if slices.ContainsFunc(s.Before().Root.Problems, func(p tree.Problem) bool { return p.Kind == tree.MissingPath }) {
			return nil, report.Errorf(report.Refused, "without a commit, Flux finds nothing at %s", s.Path).
				WithHint("push that folder first, or leave out --no-commit")
		}
		return nil, s.draft.Verify()
	}
	if len(s.Commits()) == 0 {
		return nil, nil
	}

	commit := commitguard.Case{Draft: s.draft, OtherClusters: s.OtherClusters(), Keys: s.Keys, Rules: check.Options{WithoutBackup: true}}
	// An option may name a Secret that was made by hand. All else that a commit needs has to be in git.
	commit.Rules.Exists = func(ref report.Ref) bool {
		if ref.Kind != flux.Secret {
			return false
		}
		present, _ := s.inCluster(ref) // What cannot be asked counts as missing.
		return present != nil || s.LooseSecret(ref) != nil
	}
	if !s.WithoutCluster {
		commit.Rules.Kubernetes, commit.Living = s.Cluster.Version(), livingCluster(s)
	}
	verdict := commitguard.Judge(ctx, commit)
	s.Conceal(verdict.Leaked...)
	return verdict.NewErrors, verdict.Refusal
}

func livingCluster(s *Snapshot) commitguard.Cluster {
	roleBindings := func(ctx context.Context) (all []*unstructured.Unstructured) {
		for _, kind := range []string{"RoleBinding", "ClusterRoleBinding"} {
			bindings, _ := s.Cluster.List(ctx, "rbac.authorization.k8s.io/v1", kind, "") // What cannot be read grants nothing.
			all = append(all, bindings...)
		}
		return all
	}
	return commitguard.Cluster{Controllers: slices.Collect(maps.Values(s.Live.Deployments)), Bindings: roleBindings, Refusal: s.Cluster.RefusalOfFlux}
}
