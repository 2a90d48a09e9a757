package timelimit

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheClockStopsWhileBytesMove(t *testing.T) {
	for name, row := range map[string]struct {
		signs       int
		every, want time.Duration
	}{
		"no progress":        {want: time.Minute},
		"an hour of it":      {signs: 3600, every: time.Second, want: time.Minute + 3599*time.Second + grace},
		"two copies at once": {signs: 2, want: time.Minute + grace},
		"with a stall":       {signs: 2, every: grace + 10*time.Second, want: time.Minute + 2*grace},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			limited, cancel := With(t.Context(), time.Minute)
			defer cancel()
			ctx, stop := context.WithCancel(limited)
			defer stop()
			for range row.signs {
				Progress(ctx)
				time.Sleep(row.every)
			}
			<-ctx.Done()
			if took := time.Since(start); took != row.want || !errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
				t.Errorf("%s: it ended after %s with %v, want %s", name, took, context.Cause(ctx), row.want)
			}
		})
	}
}

func TestAnInterruptEndsIt(t *testing.T) {
	parent, interrupt := context.WithCancel(t.Context())
	ctx, cancel := With(parent, time.Hour)
	defer cancel()
	interrupt()
	<-ctx.Done()
	if !errors.Is(ctx.Err(), context.Canceled) {
		t.Errorf("it ended with %v", ctx.Err())
	}
}

func TestTheClockStopsAtAQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := With(t.Context(), time.Minute)
		defer cancel()
		release := Hold(ctx)
		time.Sleep(time.Hour)
		release()
		answered := time.Now()
		<-ctx.Done()
		if left := time.Since(answered); left < time.Minute || left > time.Minute+grace {
			t.Errorf("%s were left after the answer", left)
		}
	})
}
