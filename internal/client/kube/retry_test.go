package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func answer(status int, body string) roundTripper {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{
			StatusCode: status, Status: http.StatusText(status),
			Header: http.Header{"Retry-After": {"1"}}, Body: io.NopCloser(strings.NewReader(body)),
		}, nil
	}
}

func reset(*http.Request) (*http.Response, error) { return nil, syscall.ECONNRESET }

func silence(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func post(ctx context.Context, t *testing.T, transport http.RoundTripper) (*http.Response, error) {
	t.Helper()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://pi.example.com", strings.NewReader("payload"))
	if err != nil {
		t.Fatal(err)
	}
	return transport.RoundTrip(req)
}

// These tests run on synctest's clock, so minutes take no time.
func TestRetrierOutlastsThirtySeconds(t *testing.T) {
	for name, fault := range map[string]roundTripper{
		"reset": reset, "silence": silence, "429": answer(429, ""), "503": answer(503, ""),
		"slow disk": answer(500, "etcdserver: request timed out"),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				told, start := 0, time.Now()
				r := newRetrier(func(report.Event) { told++ })
				r.contacted.Store(true)
				resp, err := post(t.Context(), t, r.wrap(roundTripper(func(req *http.Request) (*http.Response, error) {
					if body, _ := io.ReadAll(req.Body); string(body) != "payload" {
						t.Errorf("a repeated request carries %q", body)
					}
					if time.Since(start) < 30*time.Second {
						return fault(req)
					}
					time.Sleep(10 * time.Second)
					return answer(201, "")(req)
				})))
				if err != nil || resp.StatusCode != 201 || told != 1 {
					t.Errorf("got %v, %v and %d messages; want 201 and one message", resp, err, told)
				}
			})
		})
	}
}

func TestRetrierHandsOnLastingFaults(t *testing.T) {
	for body, c := range map[string]struct {
		status int
		limit  time.Duration
	}{
		"conflict":     {409, 0},
		schemaMismatch: {500, 0},
		badValue:       {500, 0},
		`admission webhook "a" denied the request`: {500, 0},
		webhookDown:     {500, 15 * time.Second},
		"shutting down": {503, 125 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			resp, err := post(t.Context(), t, newRetrier(nil).wrap(answer(c.status, body)))
			if err != nil {
				t.Fatal(err)
			}
			if got, _ := io.ReadAll(resp.Body); string(got) != body || time.Since(start) > c.limit {
				t.Errorf("got %q after %s, want %q within %s", got, time.Since(start), body, c.limit)
			}
			if c.limit > 0 && resp.Header.Get("Retry-After") != "" {
				t.Errorf("%s: client-go would start the retries over", body)
			}
		})
	}
}

func TestRetrierGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRetrier(nil), time.Now()
		if _, err := post(t.Context(), t, r.wrap(roundTripper(silence))); err == nil || time.Since(start) > 10*time.Second {
			t.Errorf("a server that never answered: %v after %s", err, time.Since(start))
		}

		r.contacted.Store(true)
		_, err := post(t.Context(), t, r.wrap(roundTripper(reset)))
		wantProblem(t, err, report.Failed, "pi.example.com has been away for 2m", "connection reset", "run the command again")
		if utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) {
			t.Error("client-go would start the retries over")
		}

		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		_, err = post(ctx, t, r.wrap(answer(503, "")))
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "Service Unavailable") {
			t.Errorf("want the deadline and the last trouble, got %v", err)
		}
	})
}
