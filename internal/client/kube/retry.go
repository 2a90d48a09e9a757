package kube

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// The API server reports these faults as a plain 500, like a slow disk.
const (
	webhookDown    = "failed calling webhook"
	schemaMismatch = "failed to create typed patch object"
	badValue       = "failed to convert new object"
)

// isMalformed says that the server could not read an object: it has an unknown
// field, or a value such as a quantity or base64 that does not parse.
func isMalformed(message string) bool {
	return strings.Contains(message, schemaMismatch) || strings.Contains(message, badValue)
}

// How long the retrier waits.
const (
	firstAnswerLimit = 8 * time.Second  // for the very first response
	answerLimit      = 70 * time.Second // for later ones; above the server's own limit of 60 s
	outageLimit      = 2 * time.Minute  // for all the attempts at one request
	webhookLimit     = 10 * time.Second // likewise, when it is a webhook that is away
)

// retrier repeats requests that an API server on an SD card fails for a
// while. A repeated write may have been carried out already, so every writer
// must be idempotent.
type retrier struct {
	events report.Sink

	contacted atomic.Bool
	announced atomic.Bool
}

func newRetrier(events report.Sink) *retrier { return &retrier{events: events} }

// noRetry marks the context of a request whose failure is itself the answer.
type noRetry struct{}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (r *retrier) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) { return r.do(next, req) })
}

var pauses = retry.Policy{FirstPause: 50 * time.Millisecond, LongestPause: 2 * time.Second}

func (r *retrier) do(next http.RoundTripper, req *http.Request) (resp *http.Response, err error) {
	ctx, start := req.Context(), time.Now()
	replayable := req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
	var trouble string
	stopped := pauses.Do(ctx, func() (again bool, pause time.Duration) {
		resp, err = r.attempt(next, req, trouble != "") //nolint:bodyclose // It is handed on, or patience has closed it.
		patience := r.patience(resp, err)
		if patience == 0 || !replayable || ctx.Value(noRetry{}) != nil || ctx.Err() != nil {
			return false, 0
		}
		if time.Since(start) >= patience {
			err = giveUp(req, resp, err)
			return false, 0
		}
		routine := false
		if err != nil {
			trouble = err.Error()
		} else {
			seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
			trouble, pause = resp.Status, time.Duration(min(seconds, 10))*time.Second
			// One 429 is routine: it is the answer while a new CRD's cache fills.
			routine = resp.StatusCode == http.StatusTooManyRequests && time.Since(start) < time.Second
		}
		if !routine && !r.announced.Swap(true) {
			r.events.Send(report.Message{Level: report.Info, Text: "the API server is busy or away (" + trouble + "); retrying"})
		}
		return true, pause
	})
	if stopped != nil {
		return nil, fmt.Errorf("%w while retrying after %s", stopped, trouble)
	}
	return resp, err
}

// attempt sends req once. It bounds the wait for the response's header but
// not for its body, which may be a watch.
func (r *retrier) attempt(next http.RoundTripper, req *http.Request, repeated bool) (_ *http.Response, err error) {
	if repeated && req.GetBody != nil {
		req = req.Clone(req.Context())
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	limit := firstAnswerLimit
	if r.contacted.Load() {
		limit = answerLimit
	}
	ctx, cancel := context.WithCancel(req.Context())
	timer := time.AfterFunc(limit, cancel)
	resp, err := next.RoundTrip(req.WithContext(ctx))
	if !timer.Stop() && err != nil {
		err = fmt.Errorf("no answer within %s", limit)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	r.contacted.Store(true)
	resp.Body = cancelOnClose{resp.Body, cancel}
	return resp, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// patience says for how long an outcome is worth retrying. It buffers the body
// of such a response, which can then be dropped or handed on.
func (r *retrier) patience(resp *http.Response, err error) time.Duration {
	if err != nil {
		if r.contacted.Load() {
			return outageLimit
		}
		return 0
	}
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode < http.StatusInternalServerError {
		return 0
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // half a message is still a failure
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	switch {
	case isMalformed(string(body)), bytes.Contains(body, []byte(" denied ")):
		return 0
	case bytes.Contains(body, []byte("webhook")):
		return webhookLimit
	}
	return outageLimit
}

// giveUp ends a request in a way that client-go does not retry in its turn,
// as it would after a Retry-After header or an error that mentions a reset.
func giveUp(req *http.Request, resp *http.Response, err error) error {
	if err == nil {
		resp.Header.Del("Retry-After")
		return nil
	}
	return report.Errorf(report.Failed, "the API server at %s has been away for %s", req.URL.Host, outageLimit).
		WithDetails(err.Error()).
		WithHint("see `journalctl -u k3s` on the server, then run the command again: it carries on where it stopped")
}
