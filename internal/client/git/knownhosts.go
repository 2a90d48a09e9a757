package git

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // known_hosts hashes names with HMAC-SHA1
	"encoding/base64"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
)

// knownHost is one line of a known_hosts file.
type knownHost struct {
	line     []byte
	marker   string // "", "revoked" or "cert-authority"
	patterns []string
	key      ssh.PublicKey
}

// parseKnownHosts skips the lines that it cannot read, as ssh does.
func parseKnownHosts(file []byte) []knownHost {
	var hosts []knownHost
	for line := range bytes.Lines(textfile.Clean(file)) {
		// The parser refuses a line whose comment has many words.
		fields := bytes.Fields(line)
		wanted := 3
		if len(fields) > 0 && fields[0][0] == '@' {
			wanted++
		}
		line = bytes.Join(fields[:min(wanted, len(fields))], []byte(" "))
		if marker, patterns, key, _, _, err := ssh.ParseKnownHosts(line); err == nil {
			hosts = append(hosts, knownHost{line: line, marker: marker, patterns: patterns, key: key})
		}
	}
	return hosts
}

func knownHostsOf(u URL, file []byte) []knownHost {
	name := u.knownHostName()
	return slices.DeleteFunc(parseKnownHosts(file), func(h knownHost) bool { return !h.matches(name) })
}

func (u URL) knownHostName() string {
	if u.portOrDefault() == defaultPorts["ssh"] {
		return u.hostname
	}
	return "[" + u.hostname + "]:" + u.portOrDefault()
}

func (h knownHost) matches(name string) bool {
	matched := false
	for _, pattern := range h.patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if matchHostPattern(pattern, name) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

var literalBrackets = strings.NewReplacer(`[`, `\[`, `]`, `\]`)

func matchHostPattern(pattern, name string) bool {
	if hashed, ok := strings.CutPrefix(pattern, "|1|"); ok {
		encodedSalt, digest, _ := strings.Cut(hashed, "|")
		salt, err := base64.StdEncoding.DecodeString(encodedSalt)
		mac := hmac.New(sha1.New, salt)
		mac.Write([]byte(name))
		return err == nil && digest == base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	matched, err := path.Match(literalBrackets.Replace(strings.ToLower(pattern)), name)
	return err == nil && matched
}

// KnownHostsFor returns the lines of knownHosts that apply to u's host and
// port, hashed ones included, once each and without their comments.
func KnownHostsFor(u URL, knownHosts []byte) []byte {
	var lines []byte
	seen := map[string]bool{}
	for _, host := range knownHostsOf(u, knownHosts) {
		if line := string(host.line); !seen[line] {
			seen[line] = true
			lines = append(lines, line+"\n"...)
		}
	}
	return lines
}

// UserKnownHosts returns the host keys that this user trusts: those in the
// files that SSH_KNOWN_HOSTS lists, or else in ssh's own two.
func UserKnownHosts() []byte {
	files := filepath.SplitList(os.Getenv("SSH_KNOWN_HOSTS"))
	if len(files) == 0 {
		if home, err := os.UserHomeDir(); err == nil {
			files = append(files, filepath.Join(home, ".ssh", "known_hosts"))
		}
		files = append(files, "/etc/ssh/ssh_known_hosts")
	}
	var all []byte
	for _, file := range files {
		// A file that cannot be read only makes its hosts unknown.
		if content, err := os.ReadFile(file); err == nil {
			all = append(append(all, textfile.Clean(content)...), '\n')
		}
	}
	return all
}

// HostKeyFingerprints describes each key that knownHosts trusts, as in
// "ssh-ed25519 SHA256:…".
func HostKeyFingerprints(knownHosts []byte) []string {
	return fingerprints(parseKnownHosts(knownHosts))
}

func fingerprints(hosts []knownHost) []string {
	var all []string
	for _, host := range hosts {
		if each := fingerprint(host.key); host.marker != markerRevoked && !slices.Contains(all, each) {
			all = append(all, each)
		}
	}
	return all
}

func fingerprint(key ssh.PublicKey) string {
	return key.Type() + " " + ssh.FingerprintSHA256(key)
}
