// Package netbird does in a NetBird account what NetBird's operator does not.
// CheckForm and Client.Verify judge an API key. Client.Read gives an Account,
// which plans the changes that open a cluster to its users, and finds what an
// earlier life of that cluster left behind.
package netbird

import (
	"context"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const whereToGetOne = "create an access token in NetBird's dashboard, under Team, Service Users; it starts with nbp_"

var (
	setupKeyForm = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	tokenForm    = regexp.MustCompile(`^nbp_([[:alnum:]]{30})([[:alnum:]]{6})$`)
)

// CheckForm tells an API token from a setup key, and from one that was cut or
// mistyped on its way here.
func CheckForm(token string) error {
	parts := tokenForm.FindStringSubmatch(token)
	switch {
	case setupKeyForm.MatchString(token):
		return report.Errorf(report.Usage, "the NetBird key is a setup key, which enrols a peer; the operator needs an API token").
			WithHint(whereToGetOne)
	case parts == nil:
		return report.Errorf(report.Usage, "the NetBird key is not an API token, which is nbp_ and 36 letters or digits").
			WithHint(whereToGetOne)
	case checksum(parts[1]) != parts[2]:
		return report.Errorf(report.Usage, "the NetBird key does not match its own checksum").
			WithHint("a character has changed on the way; copy the token again")
	}
	return nil
}

// checksum is the CRC-32 of the secret, as six base62 digits.
func checksum(secret string) string {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	text := []byte(strings.Repeat("0", 6))
	for i, rest := len(text)-1, crc32.ChecksumIEEE([]byte(secret)); rest > 0; i, rest = i-1, rest/62 {
		text[i] = digits[rest%62]
	}
	return string(text)
}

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
