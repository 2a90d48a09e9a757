// Package ready tells whether a cluster runs what git says, hurries it there,
// and names the root cause when it does not arrive. Start with Wait, or with
// Observe and Follow, which write nothing.
//
// A mirror keeps a small copy of the objects that matter, by watches. The
// function judge turns that copy into a verdict: the Snapshot, the reconcile
// requests that would help, and whether there is still hope. It does no I/O.
package ready

import (
	"context"
	"time"

	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Scope says how much of the cluster has to be ready.
type Scope int

const (
	// Tree is everything that the root Kustomization leads to.
	Tree Scope = iota
	// Flux is the controllers, the root Kustomization and its source.
	Flux
	// Change is Flux, for a command that has changed one thing. A Kustomization
	// only has to have applied its revision: its health checks may well fail for
	// an app that the command did not touch.
	Change
)

// Options say what to wait for. The zero value is the whole tree of any Flux
// cluster, at whatever revision its sources have.
type Options struct {
	// Root is the root Kustomization. If it is zero, the FluxInstance's sync
	// is taken, else flux-system/flux-system, else every top-level object.
	Root report.Ref
	// Revision is the commit at the branch's head, or "" for any.
	Revision string
	// Head asks the remote for its present head. It is called when the source
	// has fetched another commit than Revision, as after someone else's push.
	// Observe and Follow take the Revision from it.
	Head  func(context.Context) (string, error)
	Scope Scope
	// Instance waits for a FluxInstance even if none exists yet.
	Instance bool
	// Also are waited for in any Scope.
	Also []report.Ref
	// Whole are workloads, and objects that are waited for with all that they
	// have applied, in any Scope.
	Whole []report.Ref
	// Reapply are Kustomizations whose objects were found to differ from git.
	Reapply []report.Ref
	// RequireOptional counts the workloads that report.OptionalAnnotation waives.
	RequireOptional bool
	// Touched are Secrets that were just written. An object that uses one and
	// has failed is asked to try again.
	Touched []report.Ref
	// Locate gives the file in git that defines an object, or "".
	Locate func(report.Ref) (file string)
	// Predicted tells why an object is known to be unable to come up.
	Predicted func(report.Ref) (reason string, ok bool)
	// Held tells whether a rehearsal holds an object of a kind that is not
	// watched, such as an ImagePolicy. What waits for one counts as held.
	Held func(report.Ref) bool
	// Withheld tells why a rehearsal keeps back something that an object has
	// applied and that is not watched, or gives "". Its answers may change.
	Withheld func(report.Ref) string
	// Events receives Snapshots, a few a second at most.
	Events report.Sink

	// readOnly says that no request will be sent.
	readOnly bool
	// deadCredential is set once the git host has refused Flux's credential.
	deadCredential *failure
}

// Wait returns nil once the cluster is ready. At ctx's deadline, or earlier if
// nothing can mend by itself any more, it returns one report.NotReady error for
// each root cause. Its only writes are requests to reconcile. No Snapshot or
// error of this package holds a Secret's value.
func Wait(writing plan.WriteContext, cfg *rest.Config, opts Options) (report.Snapshot, error) {
	api, err := connect(cfg)
	if err != nil {
		return emptySnapshot(), err
	}
	ctx, stop := context.WithCancel(writing)
	defer stop()
	return newWaiter(api, opts).wait(ctx)
}

// Observe takes one look. A cluster that is not ready is no error, but one
// without Flux is.
func Observe(ctx context.Context, cfg *rest.Config, opts Options) (report.Snapshot, error) {
	api, err := connect(cfg)
	if err != nil {
		return emptySnapshot(), err
	}
	opts.readOnly = true
	// The host comes first: a commit that Flux fetches meanwhile is then seldom newer than its answer.
	if err := opts.askHost(ctx); err != nil {
		opts.Events.Send(hostOutOfReach(err))
	}
	c, err := api.read(ctx, statusKinds)
	if err != nil {
		return emptySnapshot(), err
	}
	if !c.hasFlux() {
		return emptySnapshot(), noFlux()
	}
	snapshot := judge(c, opts, newHistory(), time.Now()).snapshot
	newConcealer(api.secretValues).conceal(ctx, c, &snapshot)
	return snapshot, nil
}

// Follow sends Snapshots to opts.Events until ctx ends, and then returns as
// Observe would.
func Follow(ctx context.Context, cfg *rest.Config, opts Options) (report.Snapshot, error) {
	api, err := connect(cfg)
	if err != nil {
		return emptySnapshot(), err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return newWaiter(api, opts).follow(ctx)
}

// emptySnapshot is the Snapshot of a cluster that has not been seen.
func emptySnapshot() report.Snapshot {
	return report.Snapshot{Objects: []report.Object{}, Causes: []report.Cause{}, Warnings: []report.Cause{}, OrphanedClaims: []report.Ref{}}
}
