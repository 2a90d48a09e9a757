package git

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

const (
	maxAttempts = 4
	firstPause  = 200 * time.Millisecond
	maxPause    = 10 * time.Second
)

// errBusy says that another writer holds the branch's lock on the host.
var errBusy = errors.New("the branch is locked by another push")

// retry repeats attempt, a few times, while it fails in a way that may pass.
func retry(ctx context.Context, attempt func() error) error {
	for n := 1; ; n++ {
		err := attempt()
		pause := firstPause << (n - 1)
		if status, ok := errors.AsType[*statusError](err); ok {
			pause = max(pause, status.retryAfter)
		}
		if n == maxAttempts || pause > maxPause || !isTransient(err) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// isTransient leaves out timeouts and refused connections: the user has waited
// long enough for the first, and the second is most often a wrong address.
func isTransient(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.transient()
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.IsTemporary && !lookup.IsTimeout
	}
	return isHangUp(err) || errors.Is(err, errBusy)
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
