package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// wait returns nil only when Flux has applied the branch's head, and what was
// asked for is healthy.
func (u *up) wait(ctx context.Context) error {
	scope := ready.Tree
	switch u.opts.Wait {
	case WaitNone:
		return nil
	case WaitFlux:
		scope = ready.Flux
	}
	err := u.await(ctx, u.readyOptions(scope))
	u.run.result.Ready = err == nil
	return err
}

// begin notes where the cluster stands before anything is planned.
func (u *up) begin() {
	revision := text(u.live.root, "status", "lastAppliedRevision")
	result := &u.run.result
	result.AppliedCommit = revision[strings.LastIndex(revision, ":")+1:]
	follows, _ := u.live.follows()
	result.WasBehind = result.WasBehind || follows.branch == u.repo.Branch() && result.AppliedCommit != u.repo.Head()
	u.run.variables = func() []string { return check.SecretVariables(u.draft.Tree()) }
}

// await waits, and puts what it has seen in the result.
func (u *up) await(ctx context.Context, options ready.Options) error {
	snapshot, err := ready.Wait(ctx, u.cluster.RESTConfig(), options)
	result := &u.run.result
	result.AppliedCommit, result.Warnings = cmp.Or(snapshot.AppliedCommit, result.AppliedCommit), snapshot.Warnings
	result.WasBehind = result.WasBehind || snapshot.CaughtUp
	return err
}

// waitMidway is a wait with writes still to come, so its failure is not the
// "written, but not ready" of the last one.
func (u *up) waitMidway(ctx context.Context, options ready.Options) error {
	var errs []error
	for _, problem := range report.Split(u.await(ctx, options)) {
		problem.Code = report.Failed
		errs = append(errs, problem)
	}
	return errors.Join(errs...)
}

func (u *up) readyOptions(scope ready.Scope) ready.Options {
	t := u.draft.Tree()
	options := ready.Options{
		Root:      t.Root.Ref,
		Scope:     scope,
		Instance:  t.Instance != nil || u.live.instance != nil,
		Locate:    u.locate(),
		Predicted: u.predicted,
		Events:    u.events,
	}
	if u.followedInGit(t).branch == u.repo.Branch() {
		options.Revision, options.Head = u.repo.Head(), u.repo.RemoteHead
	}
	for _, change := range u.run.result.Changes {
		if change.Kind == kindSecret {
			options.Touched = append(options.Touched, change.Ref)
		}
	}
	return options
}

// locate finds the file that defines an object.
func (u *up) locate() func(report.Ref) string {
	files := map[report.Ref]string{}
	for _, object := range u.draft.Tree().Objects() {
		files[kube.RefOf(object.Unstructured)] = object.File
	}
	return func(ref report.Ref) string { return files[ref] }
}

func (u *up) predicted(ref report.Ref) (string, bool) {
	for _, finding := range u.findings {
		if finding.Subject == ref && finding.Severity == report.SeverityError {
			return finding.Message, true
		}
	}
	return "", false
}
