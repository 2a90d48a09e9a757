package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// withoutRepeats reports a problem once, although several steps have met it, as
// they do when the cluster does not answer or the age key is missing.
func withoutRepeats(err error) error {
	var distinct []error
	seen := map[string]bool{}
	for _, problem := range report.Split(err) {
		if text := fmt.Sprint(problem, problem.Details); !seen[text] {
			seen[text], distinct = true, append(distinct, problem)
		}
	}
	return errors.Join(distinct...)
}

// explain keeps the promises of the exit status: bad input and refusals mean
// that nothing was written, and running out of time has to say so. It also hides
// the secret variables that an error may quote.
func (r *runner) explain(ctx context.Context, err error) error {
	var hidden mask.Mask
	if err != nil && r.repository != nil {
		hidden = mask.Of(check.SecretVariables(r.repository.Tree())...)
	}
	written := !r.DryRun && slices.ContainsFunc(r.writes, func(c report.Change) bool { return c.Kind != report.KindAgeKey })
	var errs []error
	for _, problem := range report.Split(err) {
		switch {
		case problem.Code == report.NotReady:
		case ctx.Err() != nil && errors.Is(problem, context.Canceled):
			return report.Errorf(report.Failed, "interrupted").WithHint("run the command again: it carries on where it stopped")
		case ctx.Err() != nil && errors.Is(problem, context.DeadlineExceeded):
			problem = r.outOfTime(problem)
		case written:
			problem.Code = report.Failed
		}
		if problem.Code == report.Failed && problem.Hint == "" {
			problem.Hint = "it is safe to run the command again"
		}
		errs = append(errs, problem.Reword(hidden.Text))
	}
	return errors.Join(errs...)
}

func (r *runner) outOfTime(problem *report.Error) *report.Error {
	if problem.Hint != "" {
		return problem
	}
	return report.Errorf(report.Failed, "the time limit of %s ran out before everything was written", r.Timeout).
		WithDetails(problem.Error()).
		WithHint("run the command again, with a longer --timeout: it carries on where it stopped")
}
