// Package retry repeats work that fails for a while, with pauses that double.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Policy says how patient to be.
type Policy struct {
	FirstPause, LongestPause time.Duration
	// Attempts is the most that are made. Zero sets no limit.
	Attempts uint64
}

// Do calls attempt until that has no wish to go again, or the attempts are used
// up. An attempt can ask for a longer pause, as a server's Retry-After does.
// The only error is that of ctx, if it ends while another attempt is wanted.
func (p Policy) Do(ctx context.Context, attempt func() (again bool, minPause time.Duration)) error {
	next := &pauses{BackOff: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(p.FirstPause), backoff.WithMaxInterval(p.LongestPause),
		backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0), backoff.WithMaxElapsedTime(0),
	)}
	var limited backoff.BackOff = next
	if p.Attempts > 0 {
		limited = backoff.WithMaxRetries(next, p.Attempts-1)
	}
	err := backoff.Retry(func() error {
		var again bool
		if again, next.atLeast = attempt(); again {
			return errAgain
		}
		return nil
	}, backoff.WithContext(limited, ctx))
	if errors.Is(err, errAgain) {
		return nil
	}
	return err
}

var errAgain = errors.New("try again")

type pauses struct {
	backoff.BackOff
	atLeast time.Duration
}

func (p *pauses) NextBackOff() time.Duration { return max(p.BackOff.NextBackOff(), p.atLeast) }
