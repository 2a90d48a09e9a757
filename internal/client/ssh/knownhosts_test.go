package ssh

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
)

func TestKnownLines(t *testing.T) {
	key := newSSHKey()
	for _, tt := range []struct {
		names string
		host  Host
		want  bool
	}{
		{"other,NAS", Host{Name: "nas"}, true},
		{"nas", Host{"nas", "22"}, true},
		{"nas", Host{"nas", "2222"}, false},
		{"[nas]:2222", Host{"nas", "2222"}, true},
		{"[nas]:2222", Host{Name: "nas"}, false},
		{"fd00::1", Host{Name: "fd00::1"}, true},
		{"*.example.com", Host{Name: "git.example.com"}, true},
		{"*.example.com,!git.*", Host{Name: "git.example.com"}, false},
		{"@revoked *", Host{"nas", "2222"}, true},
		{"@cert-authority na?", Host{Name: "nas"}, true},
	} {
		line := key.line(tt.names)
		file := "# hosts\n\nnot a host\n" + strings.TrimSpace(line) + " a comment of many words\n" + line + newSSHKey().line("elsewhere")
		if !tt.want {
			line = ""
		}
		if got := string(tt.host.KnownLines([]byte(saved.Notepad(file)))); got != line {
			t.Errorf("%s for %s: got %q, want %q", tt.names, tt.host, got, line)
		}
	}
}

func TestHashedKnownHosts(t *testing.T) {
	key := newSSHKey()
	file := filepath.Join(t.TempDir(), "known_hosts")
	check(os.WriteFile(file, []byte(key.line("[nas]:2222")+key.line("fd00::1")+newSSHKey().line("nas")), 0o600))
	keygen(t, "", "-H", "-f", file)
	t.Setenv("SSH_KNOWN_HOSTS", file+".missing"+string(os.PathListSeparator)+file)

	lines := Host{"nas", "2222"}.KnownLines(UserKnownHosts())
	want := "ssh-ed25519 " + strings.Fields(keygen(t, key.line("nas"), "-l", "-f", "-"))[1]
	if got := Fingerprints(lines); !slices.Equal(got, []string{want}) || lines[0] != '|' {
		t.Errorf("got %q from %s, want %q", got, lines, want)
	}
	if got := Fingerprints(Host{Name: "fd00::1"}.KnownLines(UserKnownHosts())); !slices.Equal(got, []string{want}) {
		t.Errorf("got %q for an IPv6 address, want %q", got, want)
	}
}

func TestVerifyHonoursMarkers(t *testing.T) {
	nas, host, authority := Host{Name: "nas"}, newSSHKey(), newSSHKey()
	certificate := func(name string) ssh.PublicKey {
		cert := &ssh.Certificate{Key: host.public, CertType: ssh.HostCert, ValidPrincipals: []string{name}, ValidBefore: ssh.CertTimeInfinity}
		check(cert.SignCert(rand.Reader, must(ssh.NewSignerFromKey(authority.raw))))
		return cert
	}
	vouched := authority.line("@cert-authority nas")
	verdict := func(file string, key ssh.PublicKey) error {
		return nas.verify(nas.known([]byte(file)), key)
	}
	if err := verdict(vouched, certificate("nas")); err != nil {
		t.Error(err)
	}
	wantRefusal(t, verdict(vouched, certificate("elsewhere")))
	wantRefusal(t, verdict(vouched, authority.public))
	wantRefusal(t, verdict(vouched+host.line("@revoked *"), certificate("nas")), "revoked")
	wantRefusal(t, verdict(host.line("nas")+host.line("@revoked *"), host.public), "revoked")
}
