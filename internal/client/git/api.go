package git

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// API carries the requests of a client for a git host's REST API, with the
// credential, the trust, the proxy and the retries that its repositories get.
type API struct{ remote *remote }

// APIError is an API's refusal, for the caller to put in the user's terms.
type APIError struct {
	Status int
	// Quote is what the host said, fit to print.
	Quote []string
}

func (e *APIError) Error() string { return (&statusError{code: e.Status}).Error() }

// NewAPI prepares calls to the host of the repository at the HTTP address u.
func NewAPI(u URL, auth Auth) (*API, error) {
	remote, err := newRemote(u, auth)
	return &API{remote}, err
}

// Do returns a successful response, read whole. A refusal is an *APIError, and
// any other failure is worded for the user.
func (a *API) Do(ctx context.Context, req *http.Request) (resp *http.Response, err error) {
	var payload []byte
	if req.Body != nil {
		defer closeQuietly(req.Body)
		if payload, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	err = withRetries(ctx, func() (err error) {
		resp, err = a.exchange(ctx, req, payload) //nolint:bodyclose // The body is in memory.
		return err
	})
	status, answered := errors.AsType[*statusError](err)
	switch {
	case answered && status.retryAfter > retries.LongestPause:
		return nil, report.Errorf(report.Failed, "the rate limit of %s is used up", req.URL.Host).
			WithHint("run the command again after %s", formatTime(time.Now().Add(status.retryAfter)))
	case answered && !status.transient():
		return nil, &APIError{Status: status.code, Quote: a.remote.quote(status.message)}
	}
	return resp, a.remote.explain(ctx, err, uploadPack)
}

func (a *API) exchange(ctx context.Context, original *http.Request, payload []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, original.Method, original.URL.String(), bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	token, err := a.remote.token(ctx)
	if err != nil {
		return nil, err
	}
	req.Header = original.Header.Clone()
	req.Header.Del("Private-Token") // GitLab takes every kind of token as a bearer's.
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("User-Agent", "pilotlight")
	return a.remote.client.Do(req)
}
