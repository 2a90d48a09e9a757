package gitops

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxAnswer is far above a page of any list.
const maxAnswer = 16 << 20

// API calls a git host's REST API with the credential, the trust, the proxy and
// the retries that its repositories get.
type API struct {
	base      string
	remote    *remote
	transport *httpTransport
}

// APIError is an API's refusal, for the caller to put in the user's terms.
type APIError struct {
	Status int
	// Quote is what the host said, fit to print.
	Quote []string
}

func (e *APIError) Error() string { return (&statusError{code: e.Status}).Error() }

// NewAPI prepares calls to base, which serves the repository at the HTTP address u.
func NewAPI(base string, u URL, auth Auth) (*API, error) {
	auth = auth.completedBy(u)
	transport, err := newHTTPTransport(u, auth)
	return &API{base: base, remote: &remote{url: u, auth: auth}, transport: transport}, err
}

// Call sends body and reads the answer into result, both as JSON; either may be
// nil. A refusal is an *APIError. Any other failure is worded for the user.
func (a *API) Call(ctx context.Context, method, path string, body, result any) (header http.Header, err error) {
	var payload []byte
	if body != nil {
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	err = retry(ctx, func() (err error) {
		header, err = a.exchange(ctx, method, path, payload, result)
		return err
	})
	status, answered := errors.AsType[*statusError](err)
	switch {
	case answered && status.retryAfter > maxPause:
		return nil, report.Errorf(report.Failed, "the rate limit of %s is used up", a.base).
			WithHint("run the command again after %s", formatTime(time.Now().Add(status.retryAfter)))
	case answered && !status.transient():
		return nil, &APIError{Status: status.code, Quote: a.remote.quote(status.message)}
	}
	return header, a.remote.explain(ctx, err, uploadPack)
}

func (a *API) exchange(ctx context.Context, method, path string, payload []byte, result any) (http.Header, error) {
	req, err := http.NewRequestWithContext(ctx, method, a.base+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	token, err := a.transport.token(ctx)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("User-Agent", "pilotlight")
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", "application/json")
	resp, err := send(a.transport.client, req)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(resp.Body)
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err == nil && result != nil && json.Unmarshal(answer, result) != nil {
		err = report.Errorf(report.Refused, "%s does not answer as a git host's API does", a.base).
			WithHint("check --git-provider and --git-api-url")
	}
	return resp.Header, err
}

// messageIn gives an API's one sentence, or else its whole answer: hosts list
// the faults of a request in many shapes.
func messageIn(answer []byte) string {
	var parsed struct {
		Message string `json:"message"`
		Errors  []any  `json:"errors"`
	}
	if json.Unmarshal(answer, &parsed) == nil && parsed.Message != "" && len(parsed.Errors) == 0 {
		return parsed.Message
	}
	return strings.Join(strings.Fields(string(answer)), " ")
}
