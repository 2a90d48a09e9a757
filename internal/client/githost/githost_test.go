package githost

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hostapi"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, err error, code report.Code, words string) {
	t.Helper()
	var shown string
	for _, problem := range report.Split(err) {
		shown += fmt.Sprintln(problem, problem.Details, problem.Hint)
	}
	if report.CodeOf(err) != code || !strings.Contains(shown, words) {
		t.Errorf("want status %d and %q, got %d: %s", code, words, report.CodeOf(err), shown)
	}
}

func TestLocate(t *testing.T) {
	for _, tt := range []struct{ url, kind, api, want string }{
		{"git@github.com:home/fleet.git", "", "", "github https://api.github.com https://github.com/home/fleet.git home/fleet"},
		{"https://home.ghe.com/home/fleet", "", "", "github https://api.home.ghe.com https://home.ghe.com/home/fleet home/fleet"},
		{"https://gitlab.com/home/lab/fleet", "", "", "gitlab https://gitlab.com/api/v4 https://gitlab.com/home/lab/fleet home/lab/fleet"},
		{"ssh://git@example.com:2222/home/fleet", "forgejo", "", "gitea https://example.com/api/v1 https://example.com/home/fleet.git home/fleet"},
		{"http://example.com:3000/home/fleet", "gitea", "", "gitea http://example.com:3000/api/v1 http://example.com:3000/home/fleet home/fleet"},
		{"https://example.com/git/home/fleet", "gitea", "https://example.com/git/api/v1/", "gitea https://example.com/git/api/v1 https://example.com/git/home/fleet home/fleet"},
		{"git@example.com:home/fleet", "gitlab", "https://example.com:8443/git/api/v4", "gitlab https://example.com:8443/git/api/v4 https://example.com:8443/git/home/fleet.git home/fleet"},
		{"https://github.com.example.com/home/fleet", "", "", " https://github.com.example.com https://github.com.example.com/home/fleet home/fleet"},
	} {
		h := must(Locate(must(git.ParseURL(tt.url)), tt.kind, tt.api))
		equal(t, tt.url, fmt.Sprint(h.Kind, " ", h.api, " ", h.Web, " ", h.Name), tt.want)
	}
}

func TestRefusesBadInput(t *testing.T) {
	for _, tt := range []struct{ url, kind, api, token, words string }{
		{"https://example.com/home/fleet", "svn", "", "t", "choose among"},
		{"https://example.com/home/fleet", "gitea", "https://user:secret@example.com", "t", "no credential"},
		{"https://example.com/home/fleet", "", "", "t", "--git-provider"},
		{"https://example.com/home/fleet", "gitlab", "", "", "GITLAB_TOKEN"},
		{"https://example.com/git/home/fleet", "gitea", "", "t", "--git-api-url"},
		{"https://example.com/home/fleet", "gitea", "http://example.com/api/v1", "t", "unencrypted"},
	} {
		h, err := Locate(must(git.ParseURL(tt.url)), tt.kind, tt.api)
		if err == nil {
			_, err = h.Client(git.Auth{Token: tt.token})
		}
		wantError(t, err, report.Usage, tt.words)
	}
}

func TestReviewPage(t *testing.T) {
	for kind, want := range map[string]string{
		"github": "/compare/a%23b...review",
		"gitlab": "/-/merge_requests/new?merge_request%5Bsource_branch%5D=review&merge_request%5Btarget_branch%5D=a%23b",
		"":       "",
	} {
		h := must(Locate(must(git.ParseURL("git@example.com:home/fleet.git")), kind, ""))
		equal(t, kind, h.ReviewPage("a#b", "review"), "https://example.com/home/fleet"+want)
	}
}

// site is a stand-in that has the repository home/fleet.
type site struct {
	*hostapi.API
	*Client
	git   *gitserver.Server
	fleet *hostapi.Repository
	kind  Kind
}

func (s site) client(name, token string) *Client {
	address := must(git.ParseURL(strings.Replace(s.fleet.URL, "home/fleet", name, 1)))
	return must(must(Locate(address, string(s.kind), "")).Client(git.Auth{Token: token, CA: s.git.CA}))
}

func atBoth(t *testing.T, test func(*testing.T, site)) {
	t.Parallel()
	for kind, serve := range map[Kind]func(*gitserver.Server) *hostapi.API{GitHub: hostapi.GitHub, GitLab: hostapi.GitLab} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			git := gitserver.Start(t)
			s := site{API: serve(git), git: git, kind: kind, fleet: &hostapi.Repository{Repo: git.NewRepo(t, "home/fleet")}}
			s.Repositories["home/fleet"], s.Client = s.fleet, s.client("home/fleet", git.Token)
			test(t, s)
		})
	}
}

func TestCreate(t *testing.T) {
	atBoth(t, func(t *testing.T, s site) {
		wishes := map[string]NewRepository{"tester/a": {}, "tester/b": {Personal: true}, "home/c": {Public: true}}
		if s.kind == GitLab {
			wishes["home/lab/d"] = NewRepository{}
		}
		for name, wanted := range wishes {
			c := s.client(name, s.git.Token)
			create := must(c.PrepareCreate(t.Context(), wanted))
			equal(t, name+" exists before", must(c.Exists(t.Context())), false)
			must(0, create(plan.AllowWrites(t.Context())))
			equal(t, name+" exists after", must(c.Exists(t.Context())), true)
			equal(t, name+" is public", s.Repositories[name].Public, wanted.Public)
			equal(t, name+" by SSH", must(c.SSH(t.Context())).String(), s.Repositories[name].SSHURL)
			wantError(t, create(plan.AllowWrites(t.Context())), report.Refused, "already")
		}
		_, err := s.client("home/new", s.git.Token).PrepareCreate(t.Context(), NewRepository{Personal: true})
		wantError(t, err, report.Refused, "not the token's own user")
		_, err = s.client("stranger/new", s.git.Token).PrepareCreate(t.Context(), NewRepository{})
		wantError(t, err, report.Refused, "neither the token's user nor")
		_, err = s.client("home/fleet", "revoked").Exists(t.Context())
		wantError(t, err, report.Refused, "a token that is current")

		s.fleet.SSHURL = "git@ssh.example.com:home/fleet.git"
		_, err = s.SSH(t.Context())
		wantError(t, err, report.Refused, "--url ssh://git@ssh.example.com/home/fleet.git")
	})
}

func TestDeployKeys(t *testing.T) {
	atBoth(t, func(t *testing.T, s site) {
		const others = 230
		for i := range others {
			s.fleet.Keys = append(s.fleet.Keys, hostapi.Key{ID: 1000 + i, Title: "cluster two (SHA256:x)", Key: fmt.Sprint("ssh-ed25519 ", i)})
		}
		auth := git.Auth{PrivateKey: must(ssh.NewKey()), KnownHosts: s.git.KnownHosts()}
		must(0, s.AddDeployKey(plan.AllowWrites(t.Context()), NewDeployKey("cluster", auth.PublicKey())))

		keys := must(s.DeployKeys(t.Context()))
		equal(t, "keys", len(keys), others+1)
		ours, other := keys[others], keys[0]
		equal(t, "told apart",
			[]bool{ours.Is(auth.PublicKey()), ours.Labelled("cluster"), other.Is(auth.PublicKey()), other.Labelled("cluster"), ours.Is(nil)},
			[]bool{true, true, false, false, false})
		address := must(s.SSH(t.Context()))
		wantError(t, must(git.Clone(t.Context(), address, "", auth)).CheckWrite(t.Context()), report.Refused, "read only")

		for range 2 {
			must(0, s.RemoveDeployKey(plan.AllowWrites(t.Context()), ours))
		}
		wantError(t, git.Readable(t.Context(), address, auth), report.Refused, "rejected")
	})
}

func TestPullRequests(t *testing.T) {
	atBoth(t, func(t *testing.T, s site) {
		s.fleet.Pulls = []hostapi.Pull{{Branch: "review", Base: "main", Closed: true}, {Branch: "review", Base: "next"}, {Branch: "other", Base: "main"}}
		for range 120 {
			s.fleet.Pulls = append(s.fleet.Pulls, hostapi.Pull{Branch: "review", Base: "main", FromFork: true})
		}
		request := PullRequest{Title: "Add", Branch: "review", Base: "main"}
		equal(t, "before", must(s.FindPullRequest(t.Context(), request)), "")
		page := must(s.OpenPullRequest(plan.AllowWrites(t.Context()), request))
		equal(t, "number", path.Base(page), "124")
		equal(t, "after", must(s.FindPullRequest(t.Context(), request)), page)
		_, err := s.OpenPullRequest(plan.AllowWrites(t.Context()), request)
		wantError(t, err, report.Refused, "already exists")
	})
}

func TestRateLimit(t *testing.T) {
	atBoth(t, func(t *testing.T, s site) {
		s.Limited, s.LimitedFor = 1, time.Second
		equal(t, "after a short limit", must(s.Exists(t.Context())), true)
		s.Limited, s.LimitedFor = 1, time.Hour
		_, err := s.Exists(t.Context())
		wantError(t, err, report.Failed, "again after")
		equal(t, "calls", len(s.Calls), 3)
	})
}

func TestTokenExpiry(t *testing.T) {
	atBoth(t, func(t *testing.T, s site) {
		equal(t, "with none", s.TokenExpiry(t.Context()), time.Time{})
		s.Expiry = time.Date(2031, 5, 17, 0, 0, 0, 0, time.UTC)
		equal(t, "with one", s.TokenExpiry(t.Context()), s.Expiry)
	})
}

func TestAnswersThatAreNotAnAPIs(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name, kind string
		keys       http.HandlerFunc
		code       report.Code
		words      string
	}{
		{"a login page", "github", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }, report.Refused, "--git-provider"},
		{"a login page", "gitlab", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }, report.Refused, "--git-provider"},
		// Gitea's provider takes this for an empty list.
		{"a refusal", "gitea", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }, report.Refused, "the token needs"},
		{"the same page for ever", "gitea", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `[{"id": 1, "title": "a", "key": "b"}]`)
		}, report.Failed, "too many pages"},
	} {
		t.Run(tt.name+" from "+tt.kind, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.HasSuffix(r.URL.Path, "keys") {
					tt.keys(w, r)
				} else {
					_, _ = io.WriteString(w, `{"name": "fleet", "version": "1.25.0"}`)
				}
			}))
			defer server.Close()
			h := must(Locate(must(git.ParseURL(server.URL+"/home/fleet")), tt.kind, ""))
			_, err := must(h.Client(git.Auth{Token: "t", AllowInsecureHTTP: true})).DeployKeys(t.Context())
			wantError(t, err, tt.code, tt.words)
		})
	}
}
