package git

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"strings"
	"unicode"

	cryptossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// defaultUser is the name that Flux gives when the user names none.
const defaultUser = "git"

// Auth is a credential and what to trust. It may hold one kind for HTTPS and a
// key for SSH at once: the URL decides which is used. The zero Auth reads a
// public repository.
type Auth struct {
	// Username and Token are for basic authentication. A token inside the URL
	// is used when Auth has nothing for HTTPS.
	Username, Token string
	BearerToken     string
	App             *App

	// PrivateKey is an SSH key. Without one, the agent's keys are tried.
	PrivateKey []byte
	Passphrase string
	// KnownHosts holds all the host keys that are trusted.
	KnownHosts []byte

	// CA holds PEM certificates that are trusted beside the system's.
	CA []byte
	// AllowInsecureHTTP lets a credential be sent over plain HTTP.
	AllowInsecureHTTP bool
}

// Validate reports together all the faults of a that can be known without
// asking the host of u.
func (a Auth) Validate(u URL) error {
	a = a.completedBy(u)
	faults := []error{a.checkEncrypted(u)}
	if kinds := a.httpKinds(); len(kinds) > 1 {
		faults = append(faults, report.Errorf(report.Usage, "%s were given together", strings.Join(kinds, " and ")).
			WithHint("give only one of them; PILOTLIGHT_GIT_TOKEN counts as --token-file"))
	}
	if strings.ContainsFunc(a.Token+a.BearerToken, unicode.IsControl) {
		faults = append(faults, report.Errorf(report.Usage, "the git token has more than one line, or a control character").
			WithHint("put the token alone in --token-file; an SSH key goes in --private-key-file"))
	}
	if a.App != nil {
		faults = append(faults, a.App.validate(u))
	}
	if len(a.PrivateKey) > 0 {
		_, err := a.sshKey()
		faults = append(faults, err)
	}
	if len(a.KnownHosts) > 0 && !ssh.HasHostKeys(a.KnownHosts) {
		faults = append(faults, report.Errorf(report.Usage, "--known-hosts-file holds no host key").
			WithHint("give a file in the format of ~/.ssh/known_hosts, as ssh-keyscan prints it"))
	}
	return errors.Join(append(faults, checkCA(a.CA))...)
}

// completedBy adds the credential that was inside u, where a has none.
func (a Auth) completedBy(u URL) Auth {
	user, token := u.Credential()
	if len(a.httpKinds()) == 0 && !u.IsSSH() {
		a.Token = token
	}
	if a.Username == "" || a.Username == defaultUser {
		a.Username = cmp.Or(user, defaultUser)
	}
	return a
}

// HasToken reports whether a, or else u, holds a credential that goes over HTTP.
func (a Auth) HasToken(u URL) bool { return len(a.completedBy(u).httpKinds()) > 0 }

// httpKinds names the credentials in a that go over HTTP.
func (a Auth) httpKinds() []string {
	var kinds []string
	if a.Token != "" {
		kinds = append(kinds, "a token (--token-file)")
	}
	if a.BearerToken != "" {
		kinds = append(kinds, "a bearer token")
	}
	if a.App != nil {
		kinds = append(kinds, "a GitHub App (--github-app-id)")
	}
	return kinds
}

// checkEncrypted refuses to let a credential travel to u in the clear.
func (a Auth) checkEncrypted(u URL) error {
	var target string
	switch {
	case a.AllowInsecureHTTP || u.IsSSH() || len(a.httpKinds()) == 0:
		return nil
	case u.IsInsecure():
		target = u.String()
	case a.App != nil && strings.HasPrefix(strings.ToLower(a.App.BaseURL), "http:"):
		target = "the GitHub App's API"
	default:
		return nil
	}
	return report.Errorf(report.Usage, "the git credential would be sent unencrypted to %s", target).
		WithHint("use an https:// address, or pass --allow-insecure-http if you trust the whole network")
}

func (a Auth) sshKey() (cryptossh.Signer, error) {
	return ssh.ParseKey("--private-key-file", a.PrivateKey, a.Passphrase)
}

// PublicKey returns the public half of a's SSH key, or nil if it has none that opens.
func (a Auth) PublicKey() cryptossh.PublicKey {
	signer, err := a.sshKey()
	if err != nil {
		return nil
	}
	return signer.PublicKey()
}

func checkCA(ca []byte) error {
	switch {
	case bytes.Contains(ca, []byte("PRIVATE KEY-----")):
		// The file is copied into the cluster whole.
		return report.Errorf(report.Usage, "--ca-file holds a private key").
			WithHint("give a file with only the authority's certificate")
	case len(ca) > 0 && !x509.NewCertPool().AppendCertsFromPEM(textfile.Clean(ca)):
		return report.Errorf(report.Usage, "--ca-file holds no PEM certificate").
			WithHint("give the authority's certificate as text, starting with -----BEGIN CERTIFICATE-----")
	}
	return nil
}
