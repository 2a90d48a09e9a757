package git

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
)

var retries = retry.Policy{FirstPause: 200 * time.Millisecond, LongestPause: 10 * time.Second, Attempts: 4}

// errBusy says that another writer holds the branch's lock on the host.
var errBusy = errors.New("the branch is locked by another push")

// withRetries repeats attempt while it fails in a way that may pass.
func withRetries(ctx context.Context, attempt func() error) (err error) {
	_ = retries.Do(ctx, func() (again bool, pause time.Duration) { // The attempt's error says more than ctx's.
		err = attempt()
		if status, ok := errors.AsType[*statusError](err); ok {
			pause = status.retryAfter
		}
		return isTransient(err) && pause <= retries.LongestPause, pause
	})
	return err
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
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) ||
		errors.Is(err, packp.ErrEmptyInput) || errors.Is(err, transport.ErrEmptyUploadPackRequest)
}
