package git

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var goodURLs = []struct{ raw, want, host, path, user, token string }{
	{"https://github.com/home/fleet", "https://github.com/home/fleet", "github.com", "home/fleet", "", ""},
	{" HTTPS://GitHub.com/Home/fleet.git/\r\n", "https://github.com/Home/fleet.git", "github.com", "Home/fleet", "", ""},
	{"http://nas:3000/a/b/c.git", "http://nas:3000/a/b/c.git", "nas:3000", "a/b/c", "", ""},
	{"git@git.example.com:home/fleet.git", "ssh://git@git.example.com/home/fleet.git", "git.example.com", "home/fleet", "", ""},
	{"pi@nas:/srv/fleet", "ssh://pi@nas/srv/fleet", "nas", "srv/fleet", "", ""},
	{"git@[fd00::1]:fleet", "ssh://git@[fd00::1]/fleet", "[fd00::1]", "fleet", "", ""},
	{"ssh://git@git.example.com:2222/home/fleet.git", "ssh://git@git.example.com:2222/home/fleet.git", "git.example.com:2222", "home/fleet", "", ""},
	{"ssh://git:hunter2@nas/fleet", "ssh://git@nas/fleet", "nas", "fleet", "", "hunter2"},
	{"ssh://ghp_hunter2:x@nas/fleet", "ssh://nas/fleet", "nas", "fleet", "ghp_hunter2", "x"},
	{"https://me:hunter2%2F@nas/fleet", "https://nas/fleet", "nas", "fleet", "me", "hunter2/"},
	{"https://ghp_hunter2@github.com/a/b", "https://github.com/a/b", "github.com", "a/b", "", "ghp_hunter2"},
	{"https://hunter2:x-oauth-basic@github.com/a/b", "https://github.com/a/b", "github.com", "a/b", "", "hunter2"},
	{"https://org@dev.azure.com/org/Home%20Lab/_git/fleet", "https://dev.azure.com/org/Home%20Lab/_git/fleet", "dev.azure.com", "org/Home%20Lab/_git/fleet", "org", ""},
}

var badURLs = map[string]string{
	"":                                 "is empty",
	"/srv/fleet":                       "local path",
	"../fleet":                         "local path",
	"file:///srv/fleet":                "local path",
	`C:\fleet`:                         "local path",
	"github.com/home/fleet":            "does not start with",
	"me:hunter2@nas/fleet":             "does not start with",
	"git://nas/fleet":                  "scheme",
	"https://me:hunter2@nas/my fleet":  "space",
	"https://nas/fleet\npath: hunter2": "line break",
	"https://nas/fleet#main":           "'#'",
	"https://nas/fleet?token=hunter2":  "'?'",
	"https://me:hunter2/x@nas/fleet":   "malformed",
	"https://me:12/hunter2@nas/fleet":  "percent-encoded",
	"https://me:hunter2%zz@nas/fleet":  "malformed",
	"ssh://git@github.com:home/fleet":  "followed by a port",
	"https://nas:70000/fleet":          "port",
	"https:///fleet":                   "host name",
	"https://me:hunter2@nas/":          "no repository",
	"https://nas/a/../b":               "'..'",
	"https://nas/fleet:":               "percent-encoded",
	"https://nas/${fleet}":             "percent-encoded",
	"git@nas:fleet';id":                "percent-encoded",
	"ssh://-x@nas/fleet":               "user name",
}

func TestParseURL(t *testing.T) {
	for _, tt := range goodURLs {
		u, err := ParseURL(tt.raw)
		if err != nil {
			t.Errorf("%q: %v", tt.raw, err)
			continue
		}
		user, token := u.Credential()
		got := [...]string{u.String(), u.Host(), u.Path(), user, token}
		if want := [...]string{tt.want, tt.host, tt.path, tt.user, tt.token}; got != want {
			t.Errorf("%q: got %q, want %q", tt.raw, got, want)
		}
		if printed := fmt.Sprintf("%v %#v %+v", u, u, struct{ u URL }{u}); strings.Contains(printed, "hunter2") {
			t.Errorf("the token shows in %s", printed)
		}
	}
}

func TestParseURLRefuses(t *testing.T) {
	for raw, cause := range badURLs {
		t.Run(raw, func(t *testing.T) {
			u, err := ParseURL(raw)
			wantError(t, err, report.Usage, nil, cause)
			if !u.IsZero() || strings.Contains(shown(err), "hunter2") {
				t.Errorf("got %q and:\n%s", u, shown(err))
			}
		})
	}
}

func TestSame(t *testing.T) {
	u := must(ParseURL("https://git.example.com/home/fleet"))
	for raw, want := range map[string]bool{
		"https://me:token@GIT.example.com:443/home/fleet.git/": true,
		"git@git.example.com:home/fleet.git":                   true,
		"ssh://other@git.example.com:2222/home/fleet":          true,
		"https://git.example.com/Home/Fleet":                   true,
		"git@git.example.com:HOME/fleet.git":                   true,
		"https://git.example.com:8443/home/fleet":              false,
		"https://git.example.com/home/fleet2":                  false,
		"https://example.com/home/fleet":                       false,
	} {
		if other := must(ParseURL(raw)); u.Same(other) != want || other.Same(u) != want {
			t.Errorf("%s: Same is not %v both ways", raw, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for _, tt := range goodURLs {
		f.Add(tt.raw)
	}
	for raw := range badURLs {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := ParseURL(raw)
		if err != nil {
			wantError(t, err, report.Usage, nil)
			return
		}
		text := u.String()
		if again, err := ParseURL(text); err != nil || again.String() != text || !again.Same(u) || again.credential != nil {
			t.Errorf("%q reads back as %#v, %v", text, again, err)
		}
		if parsed, err := url.Parse(text); err != nil || parsed.Hostname() != u.Hostname() {
			t.Errorf("Flux would read %q as %v, %v", text, parsed, err)
		}
		var pasted struct{ URL string }
		if err := yaml.UnmarshalStrict([]byte("url: "+text+"\n"), &pasted); err != nil || pasted.URL != text {
			t.Errorf("in YAML, %q becomes %q, %v", text, pasted.URL, err)
		}
	})
}
