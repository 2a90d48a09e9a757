package rehearsal

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// checkRepository refuses a commit that a rehearsal cannot speak for.
func (d *Drill) checkRepository(s *pipeline.Snapshot) error {
	switch t := s.Tree(); {
	case !t.DefinesFlux():
		return errors.Join(rootProblems(t), report.Errorf(report.Refused, "the repository defines no Flux at %s, so there is no recovery to rehearse", s.Path).
			WithHint("run `pilotlight up` on the real cluster first, or name the cluster's folder with --path"))
	case !t.FollowsGit():
		return report.Errorf(report.Refused, "git tells Flux to read %s, so a rehearsal cannot tell which commit it runs", t.Root.Source.Ref()).
			WithHint("`pilotlight check` still says whether this repository would come up")
	case d.options.Ref == "" && t.Follows().Branch == "":
		return report.Errorf(report.Refused, "git tells Flux to follow a tag or a commit, and not a branch").WithHint("name it with --ref")
	}
	return nil
}

// rootProblems may be why a tree seems to define no Flux.
func rootProblems(t *tree.Tree) error {
	var errs []error
	for _, problem := range t.Root.Problems {
		if problem.Kind.Blocks() && problem.File != "" {
			errs = append(errs, report.Finding{Rule: string(problem.Kind), File: problem.File, Line: problem.Line,
				Message: problem.Message, Fix: "mend the file; `pilotlight check` finds this before a push"}.AsError(report.Refused))
		}
	}
	return errors.Join(errs...)
}

// checkIsThrowaway refuses a cluster that someone may care about: one with any
// trace of a real Flux, such as `down` leaves, or with Secrets of its own.
func checkIsThrowaway(ctx context.Context, s *pipeline.Snapshot) error {
	const shown, hint = 3, "rehearse on an empty cluster: make one with `kind create cluster`, and choose it with --context"
	marked, err := live.IsRehearsal(ctx, s.Cluster)
	if marked || err != nil {
		return err
	}
	served, err := s.Cluster.Resources()
	if err != nil {
		return err
	}
	var traces, foreign []string
	if follows, found := s.Live.Follows(); found {
		traces = append(traces, "it follows "+live.Describe(follows))
	} else if slices.ContainsFunc(sets.Keys(served), isOfFlux) {
		traces = append(traces, "it has the kinds of Flux")
	}
	all, err := s.Cluster.List(ctx, "v1", flux.Secret, "")
	for _, secret := range all {
		switch has := "it has the " + kube.RefOf(secret).String(); {
		case flux.ApplierOf(secret).Name != "", !keyring.InSecret(nested.Bytes(secret)).Empty():
			traces = append(traces, has)
		case secret.GetNamespace() != metav1.NamespaceSystem && !isStandIn(secret):
			foreign = append(foreign, has)
		}
	}

	switch {
	case len(traces) > 0:
		return report.Errorf(report.Refused, "the cluster of context %s runs Flux for real, or once did", s.Cluster.Context()).
			WithDetails(traces[:min(len(traces), shown)]...).WithHint(hint)
	case len(foreign) > 0:
		return report.Errorf(report.Refused, "the cluster of context %s has Secrets, which a rehearsal's workloads could read", s.Cluster.Context()).
			WithDetails(foreign[:min(len(foreign), shown)]...).
			WithHint("%s; give a Secret that you made for the rehearsal the annotation %s", hint, StandIn)
	}
	return err
}
