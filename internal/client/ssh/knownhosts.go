package ssh

import (
	"bytes"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	fluxhosts "github.com/fluxcd/pkg/ssh/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
)

// The markers that a line of known_hosts can start with.
const (
	markerNone      = ""
	markerRevoked   = "revoked"
	markerAuthority = "cert-authority"
)

// knownKey is one line of a known_hosts file. Flux's Secret gets the lines of
// one host, and the knownhosts libraries give out only verdicts.
type knownKey struct {
	line     []byte
	marker   string
	patterns []string
	key      ssh.PublicKey
}

type knownKeys []knownKey

// parseKnownHosts skips repeated lines, and as ssh does those that it cannot read.
func parseKnownHosts(file []byte) (known knownKeys) {
	seen := map[string]bool{}
	for line := range bytes.Lines(textfile.Clean(file)) {
		// The parser refuses a line whose comment has many words.
		fields := bytes.Fields(line)
		wanted := 3
		if len(fields) > 0 && fields[0][0] == '@' {
			wanted++
		}
		line = append(bytes.Join(fields[:min(wanted, len(fields))], []byte(" ")), '\n')
		if marker, patterns, key, _, _, err := ssh.ParseKnownHosts(line); err == nil && !seen[string(line)] {
			seen[string(line)] = true
			known = append(known, knownKey{line: line, marker: marker, patterns: patterns, key: key})
		}
	}
	return known
}

func (h Host) known(file []byte) knownKeys {
	return slices.DeleteFunc(parseKnownHosts(file), func(k knownKey) bool { return !h.matches(k) })
}

var literalBrackets = strings.NewReplacer(`[`, `\[`, `]`, `\]`)

// matches leaves only hashed names to the library. Unlike ssh, that minds case,
// and lets no wildcard match a port: "@revoked *" would not cover port 2222.
func (h Host) matches(k knownKey) (matched bool) {
	for _, pattern := range k.patterns {
		if strings.HasPrefix(pattern, "|") {
			check, _, err := fluxhosts.New(append([]byte(pattern+" "), ssh.MarshalAuthorizedKey(k.key)...))
			return err == nil && check(h.address(), &net.TCPAddr{}, k.key) == nil
		}
		pattern, negated := strings.CutPrefix(strings.ToLower(pattern), "!")
		if fits, _ := path.Match(literalBrackets.Replace(pattern), knownhosts.Normalize(h.address())); fits && negated {
			return false
		} else if fits {
			matched = true
		}
	}
	return matched
}

// KnownLines returns the lines of knownHosts that apply to the host and its
// port, hashed ones included, once each and without their comments.
func (h Host) KnownLines(knownHosts []byte) (lines []byte) {
	for _, k := range h.known(knownHosts) {
		lines = append(lines, k.line...)
	}
	return lines
}

// UserKnownLines is KnownLines of the user's own files. ssh keeps a host's keys
// under the name that ~/.ssh/config gives it, and Flux needs them under this one.
func (h Host) UserKnownLines() []byte {
	all := UserKnownHosts()
	lines := h.KnownLines(all)
	if r, _ := gitRoute(Address{Host: h}); len(Fingerprints(lines)) == 0 {
		for _, k := range r.keyHost.known(all) {
			if k.marker == markerNone {
				lines = append(lines, knownhosts.Line([]string{h.address()}, k.key)+"\n"...)
			}
		}
	}
	return lines
}

// UserKnownHosts returns the host keys that this user trusts: those in the
// files that SSH_KNOWN_HOSTS lists, or else in ssh's own two.
func UserKnownHosts() (all []byte) {
	for _, file := range userKnownHostsFiles() {
		// A file that cannot be read only makes its hosts unknown.
		if content, err := os.ReadFile(file); err == nil {
			all = append(append(all, textfile.Clean(content)...), '\n')
		}
	}
	return all
}

func userKnownHostsFiles() []string {
	if files := filepath.SplitList(os.Getenv("SSH_KNOWN_HOSTS")); len(files) > 0 {
		return files
	}
	return []string{userFile("known_hosts"), "/etc/ssh/ssh_known_hosts"}
}

// HasHostKeys reports whether any line of a file is in the format of known_hosts.
func HasHostKeys(file []byte) bool { return len(parseKnownHosts(file)) > 0 }

// Fingerprints describes each key that knownHosts trusts, as in "ssh-ed25519 SHA256:…".
func Fingerprints(knownHosts []byte) []string { return parseKnownHosts(knownHosts).fingerprints() }

func (known knownKeys) fingerprints() (all []string) {
	for _, k := range known {
		if each := fingerprint(k.key); k.marker != markerRevoked && !slices.Contains(all, each) {
			all = append(all, each)
		}
	}
	return all
}

func fingerprint(key ssh.PublicKey) string { return key.Type() + " " + ssh.FingerprintSHA256(key) }

func (known knownKeys) lists(marker string, key ssh.PublicKey) bool {
	return slices.ContainsFunc(known, func(k knownKey) bool { return k.marker == marker && sameKey(k.key, key) })
}
