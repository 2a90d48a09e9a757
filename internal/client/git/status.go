package git

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxMessage bounds how much is kept of what a host says when it refuses.
const maxMessage = 8 << 10

// statusError is an HTTP response that is not a success.
type statusError struct {
	code       int
	message    string
	date       time.Time
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("HTTP %d %s", e.code, http.StatusText(e.code))
}

// transient counts a 403 that names a time to come back: GitHub's rate limit.
func (e *statusError) transient() bool {
	return e.code >= http.StatusInternalServerError || e.code == http.StatusTooManyRequests || e.retryAfter > 0
}

func newStatusError(req *http.Request, resp *http.Response) *statusError {
	status := &statusError{code: resp.StatusCode}
	status.date, _ = http.ParseTime(resp.Header.Get("Date"))
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxMessage))
	status.retryAfter = retryAfter(resp, status.date)
	if json.Valid(body) {
		status.message = messageIn(body)
	} else if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/plain") {
		status.message = string(body)
	}
	// A host may repeat the credential that it did not like, in either form.
	_, password, _ := req.BasicAuth()
	_, encoded, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	status.message = redact(status.message, encoded, password)
	return status
}

// retryAfter reads how long a rate limit lasts, by the host's own clock.
func retryAfter(resp *http.Response, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	reset, err := strconv.ParseInt(resp.Header.Get("X-RateLimit-Reset"), 10, 64)
	limited := resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusTooManyRequests
	if err != nil || !limited || resp.Header.Get("X-RateLimit-Remaining") != "0" {
		return 0
	}
	return max(time.Second, time.Unix(reset, 0).Sub(cmp.Or(now, time.Now())))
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
