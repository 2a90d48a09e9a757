package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// patience is how long things are waited for. Tests shorten it.
var patience = struct {
	// sweep is the time between two looks at the cluster.
	sweep time.Duration
	// guard is the time between two looks at the Secrets that have a spare.
	guard time.Duration
	// pod is the time for a new claim's pod to follow it.
	pod time.Duration
	// claim is the time for an operator to make a claim, once all else is ready or a restore has failed.
	claim time.Duration
	// volume is the time for a claim to get its volume, once nothing else moves.
	volume time.Duration
}{sweep: 250 * time.Millisecond, guard: 2 * time.Second, pod: 5 * time.Second, claim: 10 * time.Second, volume: 2 * time.Minute}

// treeWait is the wait for Flux that runs beside the sweeps. It hurries Flux to
// the claims, retries what has timed out on a hold, and tells when no more claims are coming.
type treeWait struct {
	await   func(plan.WriteContext) error
	verdict chan error

	// over says that the wait has ended, with err, and released how many claims had been released when it began.
	over     bool
	err      error
	released int
}

// keepUp starts the wait, and again if a claim that was released since may change its verdict.
func (t *treeWait) keepUp(ctx plan.WriteContext, r *restorer) {
	if t.await == nil || t.verdict != nil || t.over && t.released == r.released {
		return
	}
	verdict := make(chan error, 1)
	t.verdict, t.over, t.released = verdict, false, r.released
	r.running.Go(func() { verdict <- t.await(ctx) })
}

// attend sweeps until every claim that exists has its data, and no more are
// coming. Without awaitTree, none is expected.
func (r *restorer) attend(parent plan.WriteContext, awaitTree func(plan.WriteContext) error) error {
	ctx, stop := plan.WithCancel(parent)
	defer r.running.Wait()
	defer stop()

	tree, lastMove := treeWait{await: awaitTree, over: awaitTree == nil}, time.Now()
	var latest standings
	for {
		all, err := r.sweep(ctx, tree.over)
		switch {
		case ctx.Err() != nil:
			return r.cutShort(ctx, latest, &tree)
		case err != nil:
			return errors.Join(r.failures(), err)
		case len(all[moving])+len(all[finished]) > 0:
			lastMove = time.Now()
		}
		if latest = all; len(all[absent])+len(all[waiting])+len(all[moving])+len(all[settling])+len(r.guarded) == 0 {
			return r.failures()
		}
		tree.keepUp(ctx, r)
		if done, err := r.conclude(ctx, all, tree, time.Since(lastMove)); done {
			return err
		}
		select {
		case tree.err = <-tree.verdict:
			tree.verdict, tree.over, lastMove = nil, true, time.Now()
		case <-r.ended:
		case <-time.After(patience.sweep):
		case <-ctx.Done():
		}
	}
}

// conclude ends a wait for claims that are not going to come by themselves.
func (r *restorer) conclude(ctx plan.WriteContext, all standings, tree treeWait, idle time.Duration) (done bool, _ error) {
	expected := sets.Where(all[absent], func(held hold.Claim) bool { return !held.Obsolete })
	switch {
	case len(all[moving]) > 0, slices.Contains(slices.Collect(maps.Values(r.guarded)), moving):
		return false, nil
	case len(all[failed]) > 0:
		return idle >= patience.claim, r.failures()
	case !tree.over, len(all[waiting]) > 0 && idle < patience.volume:
		return false, nil
	case tree.err != nil, len(all[waiting]) > 0:
		return true, errors.Join(tree.err, notBack(slices.Concat(all[waiting], expected)))
	case tree.await == nil:
		return true, r.failures()
	case idle < patience.claim && slices.ContainsFunc(all[absent], func(held hold.Claim) bool { return !held.Late }):
		return false, nil
	}
	// The cluster is ready. A claim that the last backup had stays held, since an
	// operator or a resumed Kustomization may still make it.
	obsolete := sets.Without(all[absent], expected)
	if len(obsolete) > 0 {
		r.events.Say(report.Info, "the store keeps the data of the %s, which this cluster no longer has", claimNames(obsolete))
	}
	err := r.lift(ctx, slices.Concat(all[settling], obsolete))
	newlyLate := sets.Where(expected, func(held hold.Claim) bool { return !held.Late })
	for i := range newlyLate {
		newlyLate[i].Late = true
	}
	if err == nil && len(newlyLate) > 0 {
		err = r.update(ctx, func(record *hold.Record) { record.Put(newlyLate...) })
		r.events.Warn(fmt.Sprintf("nothing has made the %s, so that data stays where it is", claimNames(newlyLate)),
			"if such a claim comes back, its pods wait until `pilotlight up` has restored it; `pilotlight up --no-restore` ends that hold")
	}
	return true, errors.Join(r.failures(), err)
}

// cutShort explains the end of the time limit.
func (r *restorer) cutShort(ctx context.Context, latest standings, tree *treeWait) error {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return ctx.Err()
	}
	r.running.Wait()
	for _, each := range r.fills {
		each.look()
	}
	if tree.verdict != nil {
		tree.err = <-tree.verdict
	}
	expected := sets.Where(slices.Concat(latest[waiting], latest[absent]), func(held hold.Claim) bool { return !held.Obsolete && !held.Late })
	if err := errors.Join(r.failures(), tree.err, notBack(expected)); err != nil {
		return err
	}
	return ctx.Err()
}

func notBack(claims []hold.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	return report.Errorf(report.NotReady, "the data of the %s is not back, for want of the claim or its volume", claimNames(claims)).
		WithDetails("no app starts without that data").
		WithHint("`pilotlight status` and `kubectl -n %s describe pvc %s` say what is missing; then run `pilotlight up` again", claims[0].Namespace, claims[0].Name)
}

// claimNames gives "claim a/b", or "claims a/b, c/d".
func claimNames(claims []hold.Claim) string {
	if len(claims) == 1 {
		return "claim " + claims[0].String()
	}
	return "claims " + strings.Join(sets.Map(claims, hold.Claim.String), ", ")
}
