package git

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

// host is one repository on real git, as a user reaches it.
type host struct {
	*gitserver.Repo
	server *gitserver.Server
	url    URL
	auth   Auth
}

func httpsHost(t *testing.T) host {
	server := gitserver.Start(t)
	repo := server.NewRepo(t, "home/fleet")
	// Every push in these tests must pass the checks that the big hosts make.
	repo.Git(t, "config", "receive.fsckObjects", "true")
	return host{repo, server, must(ParseURL(repo.URL)), Auth{Token: server.Token, CA: server.CA}}
}

func sshHost(t *testing.T) host {
	h := httpsHost(t)
	h.url = must(ParseURL(h.SSHURL))
	h.auth = Auth{PrivateKey: must(h.server.NewKey(gitserver.ReadWrite)), KnownHosts: h.server.KnownHosts()}
	return h
}

func overBoth(t *testing.T, test func(*testing.T, host)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) host{"https": httpsHost, "ssh": sshHost} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// with returns a new credential of the kind that h uses.
func (h host) with(access gitserver.Access) Auth {
	auth := h.auth
	if h.url.IsSSH() {
		auth.PrivateKey = must(h.server.NewKey(access))
	} else {
		auth.Token = h.server.NewToken(access)
	}
	return auth
}

func (h host) clone(t *testing.T) *Repository {
	t.Helper()
	r, err := Clone(t.Context(), h.url, "", h.auth)
	if err != nil {
		t.Fatal(shown(err))
	}
	return r
}

func (h host) git(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(h.Git(t, args...))
}

// seed commits one entry of every kind that git has.
func (h host) seed(t *testing.T) map[string]string {
	run(t, `commit refs/heads/main
committer Test Author <author@example.com> 1 +0000
data 4
Seed
M 100644 inline apps/web.yaml
data 3
web
M 100644 inline apps.yaml
data 0
M 100755 inline apps/run.sh
data 3
run
M 120000 inline apps/current
data 8
web.yaml
M 120000 inline shortcut
data 4
apps
M 160000 1111111111111111111111111111111111111111 apps/module
`, "git", "-C", h.Dir, "fast-import", "--quiet")
	return map[string]string{
		"apps": "folder", "apps/web.yaml": "web", "apps.yaml": "", "apps/run.sh": "executable run",
		"apps/current": "link to web.yaml", "shortcut": "link to apps", "apps/module": "folder",
	}
}

// intercept lets handle answer the HTTPS requests, or pass them on to next.
func (h host) intercept(handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	h.server.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, next) })
	})
}

func mustPush(t *testing.T, r *Repository, c Commit) string {
	t.Helper()
	sha, err := r.Push(plan.AllowWrites(t.Context()), c)
	if err != nil {
		t.Fatal(shown(err))
	}
	return sha
}

func change(edits ...Edit) Commit { return Commit{Message: "Change", Edits: edits} }
