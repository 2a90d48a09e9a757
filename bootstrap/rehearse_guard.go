package bootstrap

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rehearsal"
)

// guardRepository refuses a commit that a rehearsal cannot speak for.
func (d *drill) guardRepository() error {
	u, t := d.blind, d.blind.draft.Tree()
	switch {
	case !definesFlux(t):
		return errors.Join(append(rootProblems(t), report.Errorf(report.Refused, "the repository defines no Flux at %s, so there is no recovery to rehearse", u.path).
			WithHint("run `pilotlight up` on the real cluster first, or name the cluster's folder with --path"))...)
	case !u.followsGit():
		return report.Errorf(report.Refused, "git tells Flux to read %s, so a rehearsal cannot tell which commit it runs", t.Root.Source.Ref()).
			WithHint("`pilotlight check` still says whether this repository would come up")
	case d.Ref == "" && u.followedInGit(t).branch == "":
		return report.Errorf(report.Refused, "git tells Flux to follow a tag or a commit, and not a branch").WithHint("name it with --ref")
	}
	return nil
}

// rootProblems may be why a tree seems to define no Flux.
func rootProblems(t *tree.Tree) []error {
	var errs []error
	for _, problem := range t.Root.Problems {
		if problem.Kind.Blocks() && problem.File != "" {
			errs = append(errs, refusalFor(report.Finding{Rule: string(problem.Kind), File: problem.File, Line: problem.Line,
				Message: problem.Message, Fix: "mend the file; `pilotlight check` finds this before a push"}))
		}
	}
	return errs
}

// guardThrowaway refuses a cluster that someone may care about: one with any
// trace of a real Flux, such as `down` leaves, or with Secrets of its own.
func (u *up) guardThrowaway(ctx context.Context) error {
	const shown, hint = 3, "rehearse on an empty cluster: make one with `kind create cluster`, and choose it with --context"
	marked, err := rehearsal.Marked(ctx, u.cluster)
	if marked || err != nil {
		return err
	}
	served, err := u.cluster.Resources()
	if err != nil {
		return err
	}
	var traces, foreign []string
	if follows, found := u.live.follows(); found {
		traces = append(traces, "it follows "+follows.String())
	} else if slices.ContainsFunc(sortedKeys(served), rehearsal.IsOfFlux) {
		traces = append(traces, "it has the kinds of Flux")
	}
	secrets, err := u.cluster.List(ctx, "v1", kindSecret, "")
	for _, secret := range secrets {
		switch has := "it has the " + kube.RefOf(&secret).String(); {
		case applierOf(&secret).Name != "", !keysIn(bytesOf(&secret)).Empty():
			traces = append(traces, has)
		case secret.GetNamespace() != metav1.NamespaceSystem && !rehearsal.IsStandIn(&secret):
			foreign = append(foreign, has)
		}
	}
	switch {
	case len(traces) > 0:
		return report.Errorf(report.Refused, "the cluster of context %s runs Flux for real, or once did", u.cluster.Context()).
			WithDetails(traces[:min(len(traces), shown)]...).WithHint(hint)
	case len(foreign) > 0:
		return report.Errorf(report.Refused, "the cluster of context %s has Secrets, which a rehearsal's workloads could read", u.cluster.Context()).
			WithDetails(foreign[:min(len(foreign), shown)]...).
			WithHint("%s; give a Secret that you made for the rehearsal the annotation %s", hint, rehearsal.StandIn)
	}
	return err
}
