package main

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// planLife is how long a plan may wait for its answer. After that the cluster is
// read again, and --timeout starts afresh.
const planLife = time.Minute

var (
	errPlanIsOld = errors.New("the plan has waited too long to be trusted")
	errAnswered  = errors.New("an answer has changed the options")
)

// guide runs Up on a terminal. It asks only for what an attempt turns out to
// lack, so a public repository or a running cluster needs no token.
type guide struct {
	*app
	flags *pflag.FlagSet
	opts  *bootstrap.UpOptions

	now         func() time.Time
	followedURL func(context.Context, bootstrap.ClusterOptions, func(bootstrap.Event)) (string, error)

	// answered names the flags that were asked for. Only those are asked again.
	answered map[string]bool
	// agreed are the changes that the user has said yes to, without their diffs.
	agreed []bootstrap.Change
	// credential is the state of the question about Flux's credential.
	credential credentialQuestion
	// lastAnswer is when the user last kept the command waiting.
	lastAnswer time.Time

	mu sync.Mutex
	// shown is the progress of the attempts so far, which a later one does not repeat.
	shown []report.Event
	// broken are the tasks that failed, perhaps only for want of an answer.
	broken []report.Event
}

// mayAsk reports whether a person is there, and has not waived the questions.
func (a *app) mayAsk(flags *pflag.FlagSet) bool {
	yes, _ := flags.GetBool("yes")
	return !yes && a.ui.Interactive()
}

func (a *app) newGuide(flags *pflag.FlagSet, opts *bootstrap.UpOptions) *guide {
	g := &guide{app: a, flags: flags, opts: opts, now: time.Now, followedURL: bootstrap.FollowedURL, answered: map[string]bool{}}
	opts.Events, opts.Confirm = g.event, g.confirm
	return g
}

// run calls up until it ends in something that no answer would change.
func (g *guide) run(up func(context.Context, bootstrap.UpOptions) (bootstrap.Result, error)) (bootstrap.Result, error) {
	if err := g.chooseCluster(); err != nil {
		return bootstrap.Result{}, err
	}
	var made []bootstrap.Change
	for {
		g.broken = nil
		result, err := up(g.ctx, *g.opts)
		if !g.opts.DryRun {
			made = append(made, result.Changes...)
			result.Changes = made
		}
		if errors.Is(err, errPlanIsOld) || errors.Is(err, errAnswered) {
			continue
		}
		if err = g.solve(err); errors.Is(err, errAnswered) {
			continue
		}
		for _, task := range g.broken {
			g.ui.Event(task)
		}
		return result, err
	}
}

// solve returns errAnswered if another attempt may fare better, and else the problem.
func (g *guide) solve(problem error) error {
	if question, found := g.questionFor(problem); found {
		return cmp.Or(g.ask(question, problem), errAnswered)
	}
	if problem != nil && !interrupted(problem) && g.credential.keyOnTrial {
		return g.reconsiderDeployKey(problem)
	}
	return problem
}

// event tidies the progress that comes before the plan.
func (g *guide) event(event report.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	task, isTask := event.(report.Task)
	_, isTree := event.(report.Snapshot)
	switch {
	case isTree, isTask && task.State == report.Running:
		g.ui.Event(event)
	case isTask && task.State == report.Broken && g.agreed == nil:
		g.broken = append(g.broken, task)
		g.ui.Withdraw(task.Title)
	case slices.ContainsFunc(g.shown, func(shown report.Event) bool { return reflect.DeepEqual(shown, event) }):
		g.ui.Withdraw(task.Title)
	default:
		if g.agreed == nil {
			g.shown = append(g.shown, event)
		}
		g.ui.Event(event)
	}
}

// confirm asks again after a new plan only if that does more than was agreed.
func (g *guide) confirm(_ context.Context, cluster string, changes []bootstrap.Change) error {
	if err := g.offerLesserCredential(changes); err != nil {
		return err
	}
	outline := sets.Map(changes, func(c bootstrap.Change) bootstrap.Change { return bootstrap.Change{Verb: c.Verb, Ref: c.Ref} })
	if len(sets.Without(outline, g.agreed)) == 0 {
		return nil
	}
	asked := g.now()
	title := "The plan for " + cluster + ":"
	if g.opts.Rehearsal.Enabled {
		title = "The plan for " + cluster + ", which will then be good only for rehearsals:"
	}
	g.ui.Proposal(title, changes, g.opts.Update)
	for {
		// An empty line is no answer: it may be left over from a pasted secret.
		answer, err := g.ui.Ask(g.ctx, "Go ahead? [y/n]")
		if err != nil {
			return err
		}
		switch strings.ToLower(answer) {
		case "n", "no":
			return report.Errorf(report.Refused, "the plan was declined").WithHint("--dry-run shows it with its diffs, and --context chooses another cluster")
		case "y", "yes":
			g.mu.Lock()
			defer g.mu.Unlock()
			g.agreed, g.lastAnswer = append(g.agreed, outline...), g.now()
			if g.lastAnswer.Sub(asked) > min(planLife, g.opts.Timeout/2) {
				return errPlanIsOld
			}
			return nil
		}
	}
}
