// Package wait holds a command back until Flux has applied the branch's head,
// and what was asked for is healthy.
package wait

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Outcome is what the waits of one command have seen.
type Outcome struct {
	Ready bool
	// AppliedCommit is the one that the root Kustomization was last seen to have applied.
	AppliedCommit string
	// WasBehind says that the cluster did not run the branch's head when the command began.
	WasBehind bool
	// Warnings are the optional workloads that are down.
	Warnings []report.Cause
}

// ForTree waits for as much of the tree as the user has asked for.
func (o *Outcome) ForTree() pipeline.Step { return o.step(ready.Tree) }

// ForFlux waits for no more than Flux itself.
func (o *Outcome) ForFlux() pipeline.Step { return o.step(ready.Flux) }

func (o *Outcome) step(widest ready.Scope) pipeline.Step {
	return pipeline.Funcs{Plans: func(_ context.Context, s *pipeline.Snapshot) (plan.Plan, error) { return o.Plan(s, widest), nil }}
}

// Plan waits within the widest scope, or less if the user has said so.
func (o *Outcome) Plan(s *pipeline.Snapshot, widest ready.Scope) plan.Plan {
	return o.PlanWith(s, func(ctx plan.WriteContext) error {
		if s.Wait == pipeline.WaitFlux {
			return o.Await(ctx, s, Options(s, ready.Flux))
		}
		return o.Await(ctx, s, Options(s, widest))
	})
}

// PlanWith notes where the cluster stands, and plans a last wait of the caller's own.
func (o *Outcome) PlanWith(s *pipeline.Snapshot, await func(plan.WriteContext) error) plan.Plan {
	revision := nested.Text(s.Live.Root, "status", "lastAppliedRevision")
	o.AppliedCommit = revision[strings.LastIndex(revision, ":")+1:]
	follows, _ := s.Live.Follows()
	o.WasBehind = o.WasBehind || follows.Branch == s.Git.Branch() && o.AppliedCommit != s.Git.Head()

	if s.Wait == pipeline.WaitNone {
		return nil
	}
	return plan.Plan{{Apply: func(ctx plan.WriteContext) error {
		err := await(ctx)
		o.Ready = err == nil
		return err
	}}}.In(plan.Readiness)
}

// Await waits, and notes what it has seen.
func (o *Outcome) Await(ctx plan.WriteContext, s *pipeline.Snapshot, options ready.Options) error {
	seen, err := ready.Wait(ctx, s.Cluster.RESTConfig(), options)
	o.AppliedCommit, o.Warnings = cmp.Or(seen.AppliedCommit, o.AppliedCommit), seen.Warnings
	o.WasBehind = o.WasBehind || seen.CaughtUp
	return err
}

// AwaitTree waits for the whole tree, whatever the user has asked for. It leaves
// the warnings to the wait that follows.
func (o *Outcome) AwaitTree(ctx plan.WriteContext, s *pipeline.Snapshot) error {
	options := Options(s, ready.Tree)
	options.Events = func(event report.Event) {
		if message, isMessage := event.(report.Message); !isMessage || message.Level != report.Warning {
			s.Send(event)
		}
	}
	return o.Await(ctx, s, options)
}

// Midway is a wait with writes still to come, so its failure is not the
// "written, but not ready" of the last one.
func Midway(ctx plan.WriteContext, s *pipeline.Snapshot, options ready.Options) error {
	_, err := ready.Wait(ctx, s.Cluster.RESTConfig(), options)
	var errs []error
	for _, problem := range report.Split(err) {
		problem.Code = report.Failed
		errs = append(errs, problem)
	}
	return errors.Join(errs...)
}

// Options describe the tree at the head that git has by now.
func Options(s *pipeline.Snapshot, scope ready.Scope) ready.Options {
	t := s.Tree()
	files := map[report.Ref]string{}
	for _, object := range t.Objects() {
		files[object.Ref()] = object.File
	}
	options := ready.Options{
		Root:      t.Root.Ref,
		Scope:     scope,
		Instance:  t.Instance != nil || s.Live.Instance != nil,
		Locate:    func(ref report.Ref) string { return files[ref] },
		Predicted: func(ref report.Ref) (string, bool) { return predicted(s.Findings(), ref) },
		Events:    s.Sink,
	}
	if s.Pin != nil {
		options.Revision = s.Pin.Commit
	} else if t.Follows().Branch == s.Git.Branch() {
		options.Revision, options.Head = s.Git.Head(), s.Git.RemoteHead
	}
	for _, write := range s.Written() {
		if write.Kind == flux.Secret {
			options.Touched = append(options.Touched, write.Ref)
		}
	}
	return options
}

func predicted(findings []check.Finding, ref report.Ref) (string, bool) {
	for _, finding := range findings {
		if finding.Subject == ref && finding.Severity == report.SeverityError {
			return finding.Message, true
		}
	}
	return "", false
}
