// Package netbird does in a NetBird account what NetBird's operator does not.
// CheckForm and Client.Verify judge an API key. Client.Read gives an Account,
// which plans the changes that open a cluster to its users, and finds what an
// earlier life of that cluster left behind.
package netbird

import (
	"hash/crc32"
	"regexp"
	"strings"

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
