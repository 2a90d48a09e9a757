package git

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func setSSHConfig(t *testing.T, files map[string]string) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Setenv("SSH_AUTH_SOCK", "")
	check(os.Mkdir(filepath.Join(home, ".ssh"), 0o700))
	for name, content := range files {
		check(os.WriteFile(filepath.Join(home, ".ssh", name), []byte(content), 0o600))
	}
}

func TestAddressForFlux(t *testing.T) {
	setSSHConfig(t, map[string]string{"config": `
Host example.com-work
  HostName example.com
  Port 22
Host example.com
  HostName ssh.example.com
  Port 443
Host nas
  Port 2222
  User pi
Host odd
  HostName "a b"
`})
	for typed, want := range map[string]string{
		"git@example.com-work:me/fleet": "ssh://git@example.com/me/fleet",
		"git@example.com:me/fleet":      "ssh://git@example.com/me/fleet",
		"ssh://nas/fleet":               "ssh://pi@nas:2222/fleet",
		"ssh://git@nas:22/fleet":        "ssh://git@nas:22/fleet",
		"git@odd:fleet":                 "ssh://git@odd/fleet",
		"https://nas/fleet":             "https://nas/fleet",
	} {
		u := must(ParseURL(typed))
		got := u.withoutAlias(func(name string) bool { return name == "example.com" })
		if got.String() != want || got.WithAlias().Host() != u.Host() {
			t.Errorf("%s: got %s, and back %s", typed, got, got.WithAlias())
		}
	}
}

func TestAliasChoosesTheKey(t *testing.T) {
	h := sshHost(t)
	setSSHConfig(t, map[string]string{
		"config": fmt.Sprintf("Host work\n HostName %s\n Port %s\n IdentityFile ~/.ssh/work\n", h.url.hostname, h.url.port), "work": string(h.auth.PrivateKey),
	})
	u := must(ParseURL("git@work:" + h.url.path)).withoutAlias(func(string) bool { return false })
	if err := Readable(t.Context(), u, Auth{KnownHosts: h.auth.KnownHosts}); err != nil || u.String() != h.url.String() {
		t.Errorf("%s: %v", u, err)
	}
	if !TurnedDown(Readable(t.Context(), h.url, Auth{KnownHosts: h.auth.KnownHosts})) {
		t.Error("it needs no key")
	}
}
