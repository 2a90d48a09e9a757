package netbird

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ErrUnreachable says that the server gave no verdict on the token. It may well
// live in the cluster that is being rebuilt.
var ErrUnreachable = errors.New("the NetBird server did not answer")

// The token goes to the given server alone, so redirects are not followed.
var client = &http.Client{
	Timeout:       5 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Verify asks the management server whether the token can manage its account.
func Verify(ctx context.Context, managementURL, token string) error {
	// Unlike /api/users/current, the list is open to service users.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(managementURL, "/")+"/api/users", nil)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	request.Header.Set("Authorization", "Token "+token)
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer func() { _ = response.Body.Close() }()

	switch response.StatusCode {
	case http.StatusOK:
		return checkRole(managementURL, io.LimitReader(response.Body, 16<<20))
	case http.StatusUnauthorized, http.StatusForbidden:
		return report.Errorf(report.Refused, "%s rejects the NetBird API key (%s)", managementURL, response.Status).
			WithHint("it has expired, was revoked, or is for another server; name a self-hosted one with --netbird-management-url")
	default:
		return fmt.Errorf("%w: %s says %s", ErrUnreachable, managementURL, response.Status)
	}
}

func checkRole(managementURL string, body io.Reader) error {
	var users []struct {
		Role    string `json:"role"`
		Current bool   `json:"is_current"`
	}
	if err := json.NewDecoder(body).Decode(&users); err != nil {
		return fmt.Errorf("%w: %s does not speak the management API", ErrUnreachable, managementURL)
	}
	for _, user := range users {
		if user.Current && user.Role == "user" {
			return report.Errorf(report.Refused, "at %s, the NetBird API key has the role \"user\", which can create nothing", managementURL).
				WithHint("use a token of a service user with the role Admin")
		}
	}
	return nil
}
