package netbird

import (
	"context"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const useAnAdmin = "use a token of a service user with the role Admin"

// weakRoles cannot create the setup keys with which the operator enrols peers.
var weakRoles = []string{"user", "auditor", "billing_admin", "network_admin"}

// Verify asks the server whether the key can manage its account. expires is
// zero where the server does not tell.
func (c *Client) Verify(ctx context.Context) (expires time.Time, err error) {
	var users []struct {
		ID, Role string
		Current  bool `json:"is_current"`
	}
	// Unlike /api/users/current, the list is open to service users.
	if err := c.get(ctx, pathTo("users"), &users); err != nil {
		return time.Time{}, err
	}
	for _, user := range users {
		switch {
		case !user.Current:
		case slices.Contains(weakRoles, user.Role):
			return time.Time{}, report.Errorf(report.Refused, "%s %w: its role %q cannot do the operator's work", c.server, ErrRejected, user.Role).
				WithHint(useAnAdmin)
		default:
			return c.expiry(ctx, user.ID), nil
		}
	}
	return time.Time{}, nil
}

// expiry picks the key from its user's tokens, which the server lists without
// their values: it is the one that was used last, by this very call.
func (c *Client) expiry(ctx context.Context, user string) time.Time {
	type token struct {
		Expires  time.Time `json:"expiration_date"`
		LastUsed time.Time `json:"last_used"`
	}
	var tokens []token
	if c.get(ctx, pathTo("users", user, "tokens"), &tokens) != nil || len(tokens) == 0 {
		return time.Time{}
	}
	slices.SortFunc(tokens, func(a, b token) int { return b.LastUsed.Compare(a.LastUsed) })
	if len(tokens) > 1 && tokens[0].LastUsed.Equal(tokens[1].LastUsed) {
		return time.Time{}
	}
	return tokens[0].Expires
}
