package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhenAttemptsAreMade(t *testing.T) {
	for name, tt := range map[string]struct {
		attempts    uint64
		failures    int
		minPause    time.Duration
		wantSeconds []int
		wantErr     error
	}{
		"it works at once":      {attempts: 3, wantSeconds: []int{0}},
		"the attempts run out":  {attempts: 3, failures: 9, wantSeconds: []int{0, 1, 3}},
		"the pauses level off":  {failures: 4, wantSeconds: []int{0, 1, 3, 7, 11}},
		"the server sets one":   {failures: 3, minPause: 3 * time.Second, wantSeconds: []int{0, 3, 6, 10}},
		"the context has ended": {failures: 9, minPause: time.Hour, wantSeconds: []int{0}, wantErr: context.DeadlineExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var seconds []int
			start := time.Now()
			err := Policy{FirstPause: time.Second, LongestPause: 4 * time.Second, Attempts: tt.attempts}.Do(ctx, func() (bool, time.Duration) {
				seconds = append(seconds, int(time.Since(start).Seconds()))
				return len(seconds) <= tt.failures, tt.minPause
			})
			if !slices.Equal(seconds, tt.wantSeconds) || !errors.Is(err, tt.wantErr) {
				t.Errorf("%s: got %v and %v, want %v and %v", name, seconds, err, tt.wantSeconds, tt.wantErr)
			}
		})
	}
}
