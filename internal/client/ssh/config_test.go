package ssh

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"one": "one", " pi@One.Local. ": "pi@one.local", "pi@10.0.0.1:2222": "pi@10.0.0.1:2222", "ssh://a@b.c@one:22": "a@b.c@one:22",
		"fd00::1": "[fd00::1]", "pi@[fd00::1]": "pi@[fd00::1]", "[fd00::1]:22": "[fd00::1]:22",
		"": "", "pi@": "", "@one": "", "one:": "", "one:0": "", "one:ssh": "", "-oProxyCommand": "", "one two": "", "one;id": "", "$(id)@one": "", "pi:hunter2@one": "",
	} {
		got, err := ParseAddress(text)
		if want == "" && (report.CodeOf(err) != report.Usage || strings.Contains(err.Error(), "hunter2")) || want != "" && (got.String() != want || must(ParseAddress(want)) != got) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

const config = `# My hosts
Include ~/elsewhere conf.d/*

Match exec "false"
  User nobody
Host One	uno # the server
  HostName 10.0.0.1
  Port=2222
Match host two,three
  HostName %h.lan
  ProxyJump me@gate:23,one
Host loop
  ProxyJump loop
Host gate
  ProxyJump far
Host * !gate
  User "pi"
`

func TestConfig(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("USERPROFILE", os.Getenv("HOME"))
	check(os.MkdirAll(userFile("conf.d"), 0o700))
	check(os.WriteFile(filepath.Join(userFile("conf.d"), "more"), []byte("Host four\nPort 4\n"), 0o600))
	for _, text := range []string{config, saved.Notepad(config)} {
		check(os.WriteFile(userFile("config"), []byte(text), 0o600))
		for typed, want := range map[string]string{
			"one": "pi@10.0.0.1:2222", "root@UNO:22": "root@10.0.0.1:22", "four": "pi@four:4", "loop": "",
			"two": "pi@two.lan pi@10.0.0.1:2222 me@gate:23 pi@far",
		} {
			r, err := must(readConfig()).route(must(ParseAddress(typed)))
			var hops []string
			for hop := &r; hop != nil && err == nil; hop = hop.jump {
				hops = append(hops, hop.String())
			}
			if got := strings.Join(hops, " "); got != want {
				t.Errorf("%s: got %q, %v; want %q", typed, got, err, want)
			}
		}
	}
}
