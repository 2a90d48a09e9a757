package ready

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// tick is how often time alone, with no change in the cluster, is judged.
	tick = 250 * time.Millisecond
	// restPerObject is the pause, for each object, in which changes gather to be judged together.
	restPerObject = 250 * time.Microsecond
	// outage is how long the API server may be away before the last view counts as old.
	outage = 3 * time.Second
	// parallelRequests spares a small API server when many objects are unblocked at once.
	parallelRequests = 4
)

// waiter feeds judge from a mirror, and acts on its verdicts.
type waiter struct {
	api     *api
	mirror  *mirror
	opts    Options
	history *history
	hider   *concealer
	// watched grows to all kinds once the cluster is found not ready.
	watched []*kind
	slots   *semaphore.Weighted

	latest, sent report.Snapshot
	sentAt       time.Time
	// seenAt is when the mirror was last complete, and fault why it is no longer.
	seenAt time.Time
	fault  error
	// asked is the fetched revision about which Head last answered, or failed to at askedAt.
	asked   string
	askedAt time.Time
}

func newWaiter(api *api, opts Options) *waiter {
	return &waiter{api: api, mirror: newMirror(api), opts: opts, history: newHistory(), watched: verdictKinds,
		hider: newConcealer(api.secretValues),
		slots: semaphore.NewWeighted(parallelRequests), latest: emptySnapshot()}
}

func (w *waiter) wait(ctx context.Context) (report.Snapshot, error) {
	if len(w.opts.Whole) > 0 { // A workload of a kind that is not watched would look missing.
		w.watched = kinds
	}
	defer func() {
		w.publish(0)
		for _, warning := range w.latest.Warnings {
			w.opts.Events.Send(warning.AsWarning())
		}
	}()
	for {
		c, err := w.next(ctx)
		if err != nil {
			return w.latest, w.explain(err)
		}
		now := time.Now()
		v := judge(c, w.opts, w.history, now)
		if v.snapshot.Ready {
			fresh, snapshot := w.confirm(ctx, c)
			if !snapshot.Ready {
				w.watched = kinds
				continue
			}
			c, v.snapshot = fresh, snapshot
		}
		if v.fetched != "" && w.refreshHead(ctx, v.fetched) {
			continue
		}
		w.hider.conceal(ctx, c, &v.snapshot)
		if ctx.Err() != nil && !v.snapshot.Ready { // A Secret that was not read in time would cost a message.
			continue
		}
		w.latest = v.snapshot
		w.latest.CaughtUp = len(w.history.first) > 0
		switch {
		case v.snapshot.Ready:
			return w.latest, nil
		case v.hopeless:
			return w.latest, notReady(w.latest.Causes)
		}
		w.watched = kinds
		for _, r := range w.history.record(c, v, now) {
			go w.send(ctx, r, r.target.Kind == kindRelease && c.get(r.target).state == stalled)
		}
		w.publish(tick)
	}
}

func (w *waiter) follow(ctx context.Context) (report.Snapshot, error) {
	w.watched, w.opts.readOnly = statusKinds, true
	for hasFlux := true; ; {
		c, err := w.next(ctx)
		switch {
		case err == nil:
		case w.whyOutOfContact(report.Failed) != nil:
			return emptySnapshot(), w.whyOutOfContact(report.Failed)
		case ctx.Err() == nil || w.seenAt.IsZero():
			return emptySnapshot(), w.explain(err)
		case !hasFlux:
			return emptySnapshot(), noFlux()
		default:
			return w.latest, nil
		}
		if hasFlux && !c.hasFlux() {
			w.opts.Events.Send(report.Message{Level: report.Info, Text: noFlux().Error() + " yet"})
		}
		hasFlux = c.hasFlux()
		w.followHost(ctx, c)
		snapshot := judge(c, w.opts, w.history, time.Now()).snapshot
		if w.hider.conceal(ctx, c, &snapshot); ctx.Err() == nil {
			w.latest = snapshot
		}
		w.publish(tick)
	}
}

// followHost asks the git host now and then, and whenever Flux has fetched a commit.
func (w *waiter) followHost(ctx context.Context, c cluster) {
	var fetched string
	for _, source := range c.sorted(kindGit) {
		fetched += source.revision + source.handled
	}
	if fetched == w.asked && time.Since(w.askedAt) < hostInterval {
		return
	}
	if err := w.opts.askHost(ctx); err != nil && w.askedAt.IsZero() {
		w.opts.Events.Send(hostOutOfReach(err))
	}
	w.asked, w.askedAt = fetched, time.Now()
}

// next waits for a change or a tick, and returns a complete copy of the cluster.
func (w *waiter) next(ctx context.Context) (cluster, error) {
	sleep(ctx, time.Duration(len(w.latest.Objects))*restPerObject)
	for first := len(w.mirror.feeds) == 0; ; first = false {
		if !first {
			select {
			case <-ctx.Done():
			case <-w.mirror.changed:
			case <-time.After(tick):
			}
		}
		c, err := w.mirror.view(ctx, w.watched)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case c != nil:
			w.seenAt, w.fault = time.Now(), nil
			return c, nil
		case denied(err) && w.seenAt.IsZero(): // later it is more likely an API server that is starting up
			return nil, unreadable(report.Failed, err)
		case err != nil:
			w.fault = err
		}
	}
}

// whyOutOfContact explains why the cluster has not been seen of late, if that is so.
func (w *waiter) whyOutOfContact(code report.Code) error {
	if w.fault == nil && (w.seenAt.IsZero() || time.Since(w.seenAt) < outage) {
		return nil
	}
	return unreadable(code, cmp.Or(w.fault, errors.New("the API server does not answer")))
}

// confirm reads the cluster afresh. Watches of different kinds are not in step:
// a HelmRelease may still look Ready when its parent has already changed it.
func (w *waiter) confirm(ctx context.Context, watched cluster) (cluster, report.Snapshot) {
	wanted := slices.Concat(verdictKinds, workloadKinds)
	if watched.hasInputs() {
		wanted = append(wanted, inputKinds...)
	}
	c, err := w.api.read(ctx, wanted)
	if err != nil {
		return nil, emptySnapshot()
	}
	return c, judge(c, w.opts, w.history, time.Now()).snapshot
}

// refreshHead reports whether the branch has moved on since the head was read.
func (w *waiter) refreshHead(ctx context.Context, fetched string) bool {
	if w.opts.Head == nil || w.asked == fetched || time.Since(w.askedAt) < briefly {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	head, err := w.opts.Head(ctx)
	if err != nil {
		w.askedAt = time.Now()
		w.opts.Events.Say(report.Debug, "cannot read the branch's head: %v", err)
		return false
	}
	w.asked = fetched
	if head == "" || head == w.opts.Revision {
		return false
	}
	w.opts.Revision = head
	w.opts.Events.Send(report.Message{Level: report.Info, Text: "the branch has moved on to commit " + brief(head)})
	return true
}

// send delivers one request, through an outage if need be.
func (w *waiter) send(ctx context.Context, r request, reset bool) {
	if w.slots.Acquire(ctx, 1) != nil {
		return
	}
	defer w.slots.Release(1)
	w.opts.Events.Say(report.Debug, "asking %s to reconcile: %s", r.target, r.cause)
	for {
		err := w.api.annotate(ctx, w.mirror.resource(r.target.Kind), r.target, reset)
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			w.opts.Events.Say(report.Warning, "cannot ask %s to reconcile, so it takes its own time: %v", r.target, err)
			return
		}
		if err == nil || apierrors.IsNotFound(err) || !sleep(ctx, longestPause) {
			return
		}
	}
}

// publish sends the latest Snapshot if it is new, and the last is old enough.
func (w *waiter) publish(gap time.Duration) {
	if time.Since(w.sentAt) >= gap && !reflect.DeepEqual(w.latest, w.sent) {
		w.sent, w.sentAt = w.latest, time.Now()
		w.opts.Events.Send(w.latest)
	}
}

// explain puts the causes in the place of a deadline that has passed.
func (w *waiter) explain(err error) error {
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	case w.whyOutOfContact(report.NotReady) != nil:
		return errors.Join(w.whyOutOfContact(report.NotReady), notReady(w.latest.Causes))
	case len(w.latest.Causes) == 0:
		return report.Errorf(report.NotReady, "the time ran out before the cluster's state was read").
			WithHint("run again, with a longer --timeout; `pilotlight status` shows where the cluster stands")
	}
	return notReady(w.latest.Causes)
}
