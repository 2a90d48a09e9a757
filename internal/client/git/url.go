package git

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// URL is the address of a remote repository. It holds only characters that are
// safe in unquoted YAML, which is how the Flux Operator writes it.
type URL struct {
	scheme   string
	sshUser  string
	hostname string
	port     string // empty unless the address names one
	path     string // still escaped, with no slash at either end
	// alias is the host as it was typed, if ~/.ssh/config has been applied.
	alias ssh.Host
	// A pointer, so that fmt shows no token even where it cannot call String.
	credential *url.Userinfo
}

var (
	defaultPorts = map[string]string{"https": "443", "http": "80", "ssh": "22"}

	scpStyle    = regexp.MustCompile(`^([^@:/]+@(?:\[[^\]/]+\]|[^@:/\[]+)):/?(.*)$`)
	localPath   = regexp.MustCompile(`^(?i:file:|[./~\\]|[a-z]:[/\\])`)
	hostName    = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]*[a-z0-9_])?$`)
	sshUserName = regexp.MustCompile(`^\w[\w.@+-]*$`)
	pathElement = regexp.MustCompile(`^([\w.~+=-]|%[0-9A-Fa-f]{2})+$`)
	// Git hosts take a token in the place of the user's name, too.
	tokenShape = regexp.MustCompile(`^(gh[opsu]_|github_pat_|gl[a-z]{2,4}-\S{20}|\w{32,}$)`)
)

// ParseURL reads an address as git hosts show it: https://, http://, ssh:// or
// git@host:owner/repository. Its errors never quote raw, which may hold a token.
func ParseURL(raw string) (URL, error) {
	raw = strings.TrimSpace(raw)
	switch {
	case raw == "":
		return URL{}, badURL("is empty")
	case localPath.MatchString(raw):
		return URL{}, badURL("is a local path, which the cluster cannot reach")
	case strings.ContainsFunc(raw, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return URL{}, badURL("has a space, a line break or a control character in it")
	case strings.ContainsAny(raw, "#?"):
		return URL{}, badURL("has a '#' or a '?' in it").
			WithHint("give the clone address alone to --url; a branch goes in --branch and a token in --token-file")
	}
	if !strings.Contains(raw, "://") {
		parts := scpStyle.FindStringSubmatch(raw)
		if parts == nil {
			return URL{}, badURL("does not start with https://, ssh:// or git@host:")
		}
		raw = "ssh://" + parts[1] + "/" + parts[2]
	}
	parsed, err := url.Parse(raw)
	if err != nil {
		if strings.HasPrefix(raw, "ssh://") {
			return URL{}, badURL("is malformed; after ssh://, a colon is followed by a port, not by the path")
		}
		return URL{}, badURL("is malformed")
	}
	u := URL{
		scheme:   parsed.Scheme,
		hostname: strings.ToLower(parsed.Hostname()),
		port:     parsed.Port(),
		path:     strings.Trim(cmp.Or(parsed.RawPath, parsed.EscapedPath()), "/"),
	}
	u.splitUser(parsed.User)
	if err := u.validate(); err != nil {
		return URL{}, err
	}
	return u, nil
}

func badURL(fault string) *report.Error {
	return report.Errorf(report.Usage, "the repository's URL %s", fault).
		WithHint("give --url the clone address, such as https://github.com/owner/fleet or git@github.com:owner/fleet.git")
}

// splitUser keeps an SSH login in the address and moves all else out of it.
func (u *URL) splitUser(info *url.Userinfo) {
	user := info.Username()
	token, _ := info.Password()
	if token == "x-oauth-basic" || token == "" && tokenShape.MatchString(user) {
		user, token = "", user
	}
	if u.IsSSH() && !tokenShape.MatchString(user) {
		u.sshUser, user = user, ""
	}
	if user != "" || token != "" {
		u.credential = url.UserPassword(user, token)
	}
}

func (u URL) validate() error {
	port, err := strconv.ParseUint(u.portOrDefault(), 10, 16)
	elements := strings.Split(u.path, "/")
	switch {
	case defaultPorts[u.scheme] == "":
		return badURL("has a scheme that Flux cannot use: it takes https, http and ssh")
	case !hostName.MatchString(u.hostname) && net.ParseIP(u.hostname) == nil:
		return badURL("has no valid host name")
	case err != nil || port == 0:
		return badURL("has a port outside 1 to 65535")
	case u.sshUser != "" && !sshUserName.MatchString(u.sshUser):
		return badURL("has no valid SSH user name")
	case u.Path() == "":
		return badURL("names a host but no repository")
	case slices.Contains(elements, "") || slices.Contains(elements, ".") || slices.Contains(elements, ".."):
		return badURL("has '//', '.' or '..' in its path")
	case slices.ContainsFunc(elements, func(e string) bool { return !pathElement.MatchString(e) }):
		return badURL("has a character in its path that must be percent-encoded")
	}
	return nil
}

// String returns the address in the form that Flux takes, with no credential.
func (u URL) String() string {
	if u.IsZero() {
		return ""
	}
	login := ""
	if u.sshUser != "" {
		login = url.User(u.sshUser).String() + "@"
	}
	return u.scheme + "://" + login + u.Host() + "/" + u.path
}

// Credential returns the user name and the token that were inside the address.
// Either may be empty.
func (u URL) Credential() (user, token string) {
	token, _ = u.credential.Password()
	return u.credential.Username(), token
}

// Same reports whether both addresses lead to one repository. Ports count only
// under the same scheme, since a host serves HTTPS and SSH on different ones.
// Case does not count, as it does not at GitHub, GitLab and Gitea.
func (u URL) Same(other URL) bool {
	if u.scheme == other.scheme && u.portOrDefault() != other.portOrDefault() {
		return false
	}
	return u.hostname == other.hostname && strings.EqualFold(u.Path(), other.Path())
}

// SpelledAs returns u with the path of other.
func (u URL) SpelledAs(other URL) URL {
	u.path = other.path
	return u
}

// Is is Same for an address that need not parse.
func (u URL) Is(address string) bool {
	other, err := ParseURL(address)
	return err == nil && u.Same(other)
}

// Printable leaves out a password that someone committed.
func Printable(address string) string {
	if parsed, err := ParseURL(address); err == nil {
		return parsed.String()
	}
	return "an address that Flux cannot use"
}

// IsZero reports whether u is the zero URL, which ParseURL never accepts.
func (u URL) IsZero() bool { return u.scheme == "" }

// IsSSH reports whether the repository is reached by SSH.
func (u URL) IsSSH() bool { return u.scheme == "ssh" }

// IsInsecure reports whether the repository is reached by plain HTTP.
func (u URL) IsInsecure() bool { return u.scheme == "http" }

// Host returns the host as String shows it: with the port, if there is one.
func (u URL) Host() string {
	return strings.TrimSuffix(net.JoinHostPort(u.hostname, u.port), ":")
}

// Hostname returns the host without its port, in lower case.
func (u URL) Hostname() string { return u.hostname }

// Path returns the repository's name on its host, such as "owner/fleet", with
// no leading slash and no ".git".
func (u URL) Path() string {
	return strings.TrimSuffix(strings.TrimSuffix(u.path, ".git"), "/")
}

func (u URL) portOrDefault() string { return cmp.Or(u.port, defaultPorts[u.scheme]) }

// SSHHost returns the machine behind an SSH address.
func (u URL) SSHHost() ssh.Host { return ssh.Host{Name: u.hostname, Port: u.port} }
