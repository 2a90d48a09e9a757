package netbird

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	// ErrNoAnswer says that the server gave no verdict. It may well live in the
	// cluster that is being rebuilt.
	ErrNoAnswer = errors.New("no answer")
	// ErrRejected says that the server does not let the key do the work.
	ErrRejected = errors.New("rejects the NetBird API key")
)

const (
	maxAnswer      = 32 << 20
	requestTimeout = 20 * time.Second
)

// retries wait out the rate limit. NetBird's 429 has no Retry-After.
var retries = retry.Policy{FirstPause: 250 * time.Millisecond, LongestPause: 8 * time.Second, Attempts: 7}

// Client calls one management server with one API key.
type Client struct {
	server, key string
	http        *http.Client
}

// NewClient makes no call. The key goes to managementURL alone: a redirect is
// not followed.
func NewClient(managementURL, key string) *Client {
	return &Client{server: strings.TrimRight(managementURL, "/"), key: key, http: &http.Client{
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (c *Client) get(ctx context.Context, path string, answer any) error {
	return c.call(ctx, http.MethodGet, path, nil, answer)
}

func (c *Client) call(ctx context.Context, method, path string, request, answer any) error {
	var status int
	var body []byte
	var err error
	_ = retries.Do(ctx, func() (bool, time.Duration) { // The last status says more than ctx's error.
		status, body, err = c.send(ctx, method, path, request)
		return status == http.StatusTooManyRequests, 0
	})
	switch {
	case err != nil:
		return c.noAnswer(causeOf(err))
	case status == http.StatusUnauthorized:
		return report.Errorf(report.Refused, "%s %w (401 Unauthorized)", c.server, ErrRejected).
			WithHint("it has expired, was revoked, or is for another server; name a self-hosted one with --netbird-management-url")
	case status == http.StatusForbidden:
		return report.Errorf(report.Refused, "%s %w for %s %s (403 Forbidden)", c.server, ErrRejected, method, path).WithHint(useAnAdmin)
	case status == http.StatusNotFound && method == http.MethodDelete:
		return nil
	case status == http.StatusNotFound && (path == pathTo("dns", "zones") || path == pathTo("networks")):
		return report.Errorf(report.Refused, "NetBird at %s is too old for DNS zones and networks: it has no %s (404)", c.server, path).
			WithHint("upgrade the management server; without --netbird-zone, only the operator is installed")
	case status/100 == 2:
		if answer != nil && json.Unmarshal(body, answer) != nil {
			return c.noAnswer("it does not speak the management API")
		}
		return nil
	case status/100 == 4 && status != http.StatusTooManyRequests && method != http.MethodGet:
		var fault struct{ Message string }
		_ = json.Unmarshal(body, &fault) // The status is enough without it.
		return report.Errorf(report.Failed, "%s refuses %s %s (%d): %q", c.server, method, path, status, fault.Message).
			WithHint("mend that in NetBird's dashboard, and run the command again")
	}
	return c.noAnswer(fmt.Sprintf("%s says %d %s", path, status, http.StatusText(status)))
}

func (c *Client) noAnswer(cause string) error {
	return fmt.Errorf("%w from NetBird at %s: %s", ErrNoAnswer, c.server, cause)
}

func causeOf(err error) string {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		if failure.Timeout() {
			return "it took too long"
		}
		err = failure.Err
	}
	return err.Error()
}

func (c *Client) send(ctx context.Context, method, path string, content any) (status int, body []byte, err error) {
	if content != nil {
		if body, err = json.Marshal(content); err != nil {
			return 0, nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Token "+c.key)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return response.StatusCode, body, err
}

// pathTo joins the elements of an endpoint's path, of which the IDs are the server's text.
func pathTo(elements ...string) string {
	path := "/api"
	for _, element := range elements {
		path += "/" + url.PathEscape(element)
	}
	return path
}
