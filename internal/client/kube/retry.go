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

// retrier repeats requests that an API server on an SD card fails for a
// while. A repeated write may have been carried out already, so every writer
// must be idempotent.
type retrier struct {
	events report.Sink

	firstAnswer time.Duration // for the very first response
	anyAnswer   time.Duration // for later ones; above the server's own limit of 60 s
	outage      time.Duration // for all the attempts at one request
	webhook     time.Duration // likewise, when it is a webhook that is away

	contacted atomic.Bool
	announced atomic.Bool
}

func newRetrier(events report.Sink) *retrier {
	return &retrier{
		events:      events,
		firstAnswer: 8 * time.Second,
		anyAnswer:   70 * time.Second,
		outage:      2 * time.Minute,
		webhook:     10 * time.Second,
	}
}

// noRetry marks the context of a request whose failure is itself the answer.
type noRetry struct{}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (r *retrier) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) { return r.do(next, req) })
}

func (r *retrier) do(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	ctx, start := req.Context(), time.Now()
	replayable := req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		resp, err := r.attempt(next, req)
		patience := r.patience(resp, err)
		if patience == 0 || !replayable || ctx.Value(noRetry{}) != nil || ctx.Err() != nil {
			return resp, err
		}
		if time.Since(start) >= patience {
			return r.giveUp(req, resp, err)
		}
		trouble := describeTrouble(resp, err)
		// One 429 is routine: it is the answer while a new CRD's cache fills.
		routine := resp != nil && resp.StatusCode == http.StatusTooManyRequests && time.Since(start) < time.Second
		if !routine && !r.announced.Swap(true) {
			r.events.Send(report.Message{Level: report.Info, Text: "the API server is busy or away (" + trouble + "); retrying"})
		}
		if err := sleep(ctx, max(pause, retryAfter(resp))); err != nil {
			return nil, fmt.Errorf("%w while retrying after %s", err, trouble)
		}
		if req, err = rewind(req); err != nil {
			return nil, err
		}
	}
}

// attempt sends req once. It bounds the wait for the response's header but
// not for its body, which may be a watch.
func (r *retrier) attempt(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	limit := r.firstAnswer
	if r.contacted.Load() {
		limit = r.anyAnswer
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
			return r.outage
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
		return r.webhook
	}
	return r.outage
}

// giveUp ends a request in a way that client-go does not retry in its turn,
// as it would after a Retry-After header or an error that mentions a reset.
func (r *retrier) giveUp(req *http.Request, resp *http.Response, err error) (*http.Response, error) {
	if err == nil {
		resp.Header.Del("Retry-After")
		return resp, nil
	}
	return nil, report.Errorf(report.Failed, "the API server at %s has been away for %s", req.URL.Host, r.outage).
		WithDetails(err.Error()).
		WithHint("see `journalctl -u k3s` on the server, then run the command again: it carries on where it stopped")
}

func describeTrouble(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	return resp.Status
}

func retryAfter(resp *http.Response) time.Duration {
	if resp == nil {
		return 0
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return time.Duration(min(seconds, 10)) * time.Second
}

func rewind(req *http.Request) (*http.Request, error) {
	if req.GetBody == nil {
		return req, nil
	}
	again := req.Clone(req.Context())
	var err error
	again.Body, err = req.GetBody()
	return again, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
