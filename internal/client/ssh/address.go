package ssh

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Host is a machine. Name is in lower case, and an empty Port means 22.
type Host struct{ Name, Port string }

func (h Host) String() string  { return strings.TrimSuffix(net.JoinHostPort(h.Name, h.Port), ":") }
func (h Host) port() string    { return cmp.Or(h.Port, "22") }
func (h Host) address() string { return net.JoinHostPort(h.Name, h.port()) }

// Address is a login as people type it. What it leaves out comes from ~/.ssh/config.
type Address struct {
	User string
	Host
}

func (a Address) String() string { return strings.TrimPrefix(a.User+"@"+a.Host.String(), "@") }

var (
	hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]*[a-z0-9_])?$`)
	userName = regexp.MustCompile(`^\w[\w.@+-]*$`)
)

// ParseAddress reads [USER@]HOST[:PORT]. Its errors never quote the user, where
// people put a password.
func ParseAddress(text string) (Address, error) {
	refuse := func(format string, args ...any) (Address, error) {
		return Address{}, report.Errorf(report.Usage, format, args...).WithHint("write it as [USER@]HOST[:PORT], such as pi@one.local")
	}
	var a Address
	host := strings.TrimPrefix(strings.TrimSpace(text), "ssh://")
	at := strings.LastIndex(host, "@")
	if at >= 0 {
		a.User, host = host[:at], host[at+1:]
	}
	name, port, err := net.SplitHostPort(host)
	hasPort := err == nil
	if a.Host = (Host{name, port}); !hasPort {
		a.Name = strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")
	}
	a.Name = strings.TrimSuffix(strings.ToLower(a.Name), ".")

	ip, _ := netip.ParseAddr(a.Name) // A name gives no address.
	number, err := strconv.ParseUint(a.Port, 10, 16)
	switch {
	case !hostName.MatchString(a.Name) && (!ip.IsValid() || ip.Zone() != ""):
		return refuse("%q is neither a host's name nor an IP address", a.Name)
	case hasPort && (err != nil || number == 0):
		return refuse("the port of %s is not a number from 1 to 65535", a.Name)
	case at >= 0 && !userName.MatchString(a.User):
		return refuse("what stands before @%s is not a user's name", a.Name)
	}
	return a, nil
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// Quote joins words so that sh reads each of them as it is.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
