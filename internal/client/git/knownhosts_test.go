package git

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestKnownHostsFor(t *testing.T) {
	key := newSSHKey()
	for _, tt := range []struct {
		names, url string
		want       bool
	}{
		{"other,NAS", "git@nas:fleet", true},
		{"nas", "ssh://nas:22/fleet", true},
		{"nas", "ssh://nas:2222/fleet", false},
		{"[nas]:2222", "ssh://nas:2222/fleet", true},
		{"[nas]:2222", "git@nas:fleet", false},
		{"fd00::1", "git@[fd00::1]:fleet", true},
		{"*.example.com", "git@git.example.com:fleet", true},
		{"*.example.com,!git.*", "git@git.example.com:fleet", false},
		{"@cert-authority na?", "git@nas:fleet", true},
	} {
		line := key.line(tt.names)
		file := "# hosts\n\nnot a host\n" + strings.TrimSpace(line) + " a comment of many words\n" + line + newSSHKey().line("elsewhere")
		if !tt.want {
			line = ""
		}
		if got := string(KnownHostsFor(must(ParseURL(tt.url)), fromWindows([]byte(file)))); got != line {
			t.Errorf("%s for %s: got %q, want %q", tt.names, tt.url, got, line)
		}
	}
}

func TestHashedKnownHosts(t *testing.T) {
	key := newSSHKey()
	file := writeFile(t, "known_hosts", []byte(key.line("[nas]:2222")+newSSHKey().line("nas")))
	run(t, "", "ssh-keygen", "-H", "-f", file)
	t.Setenv("SSH_KNOWN_HOSTS", file+".missing"+string(os.PathListSeparator)+file)

	lines := KnownHostsFor(must(ParseURL("ssh://git@nas:2222/fleet")), UserKnownHosts())
	want := "ssh-ed25519 " + strings.Fields(run(t, key.line("nas"), "ssh-keygen", "-l", "-f", "-"))[1]
	if got := HostKeyFingerprints(lines); !slices.Equal(got, []string{want}) || lines[0] != '|' {
		t.Errorf("got %q from %s, want %q", got, lines, want)
	}
}

func TestHostTrustHonoursMarkers(t *testing.T) {
	u, host, authority := must(ParseURL("git@nas:fleet")), newSSHKey(), newSSHKey()
	certificate := func(name string) ssh.PublicKey {
		cert := &ssh.Certificate{Key: host.public, CertType: ssh.HostCert, ValidPrincipals: []string{name}, ValidBefore: ssh.CertTimeInfinity}
		check(cert.SignCert(rand.Reader, must(ssh.NewSignerFromKey(authority.raw))))
		return cert
	}
	vouched := authority.line("@cert-authority nas")
	verdict := func(file string, key ssh.PublicKey) error {
		return hostTrust{url: u, known: knownHostsOf(u, []byte(file))}.check(u.address(), nil, key)
	}
	if err := verdict(vouched, certificate("nas")); err != nil {
		t.Error(err)
	}
	wantError(t, verdict(vouched, certificate("elsewhere")), report.Refused, nil)
	wantError(t, verdict(vouched, authority.public), report.Refused, nil)
	wantError(t, verdict(vouched+host.line("@revoked *"), certificate("nas")), report.Refused, nil, "revoked")
	wantError(t, verdict(host.line("nas")+host.line("@revoked *"), host.public), report.Refused, nil, "revoked")
}
