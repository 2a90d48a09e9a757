// Package timelimit bounds a command by a clock that stops while data is being
// copied. A large volume on a slow line is fine; one that has stalled is not.
package timelimit

import (
	"context"
	"sync"
	"time"
)

// grace is how long the clock stands still after a sign of progress.
const grace = 30 * time.Second

type key struct{}

// limit is a context of its own, since those of the standard library cannot
// move their deadline.
type limit struct {
	context.Context
	done chan struct{}

	mu    sync.Mutex
	err   error
	timer *time.Timer
	// deadline is when the time is up, unless there is more progress.
	deadline, stoppedUntil time.Time
}

// With is context.WithTimeout, except that Progress stops its clock.
func With(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	l := &limit{Context: parent, done: make(chan struct{}), deadline: time.Now().Add(timeout)}
	l.timer = time.AfterFunc(timeout, func() { l.end(context.DeadlineExceeded) })
	if err := parent.Err(); err != nil {
		l.end(err)
	}
	detach := context.AfterFunc(parent, func() { l.end(parent.Err()) })
	return l, func() {
		detach()
		l.timer.Stop()
		l.end(context.Canceled)
	}
}

// Progress says that bytes have just moved. It does nothing to a context that
// does not descend from With.
func Progress(ctx context.Context) {
	l, found := ctx.Value(key{}).(*limit)
	if !found {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.deadline = l.deadline.Add(grace - max(l.stoppedUntil.Sub(now), 0))
	l.stoppedUntil = now.Add(grace)
	if l.err == nil {
		l.timer.Reset(l.deadline.Sub(now))
	}
}

// Hold stops the clock until release is called, as while the user is asked a question.
func Hold(ctx context.Context) (release func()) {
	held, release := context.WithCancel(ctx)
	go func() {
		for held.Err() == nil {
			Progress(ctx)
			select {
			case <-held.Done():
			case <-time.After(grace / 2):
			}
		}
	}()
	return release
}

func (l *limit) end(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = err
		close(l.done)
	}
}

func (l *limit) Done() <-chan struct{} { return l.done }

func (l *limit) Err() error {
	if err := l.Context.Err(); err != nil {
		l.end(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *limit) Value(wanted any) any {
	if wanted == (key{}) {
		return l
	}
	return l.Context.Value(wanted)
}
