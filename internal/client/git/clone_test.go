package git

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestCloneShowsTheHead(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		want := h.seed(t)
		h.Commit(t, "Add", gitserver.Files{"history": "only in the past"})
		// Only a shallow clone can do without that file.
		past := h.git(t, "rev-parse", "HEAD:history")
		h.Remove(t, "Remove", "history")
		check(os.Remove(filepath.Join(h.Dir, "objects", past[:2], past[2:])))
		r := h.clone(t)
		if r.Head() != h.Head(t) || r.Branch() != "main" {
			t.Errorf("got %s at %s", r.Branch(), r.Head())
		}
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				if diff := cmp.Diff(want, contents(r.FS())); diff != "" {
					t.Error(diff)
				}
			})
		}
		readers.Wait()
		if err := fstest.TestFS(r.FS(), "apps/web.yaml", "apps/current", "apps/module"); err != nil {
			t.Error(err)
		}
		if got := string(must(fs.ReadFile(r.FS(), "shortcut/current"))); got != "web" {
			t.Errorf("two links lead to %q", got)
		}
	})
}

func TestCloneChoosesTheBranch(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		expect := func(asked, branch, head string) {
			t.Helper()
			r, err := Clone(t.Context(), h.url, asked, h.auth)
			if err != nil || r.Branch() != branch || r.Head() != head {
				t.Fatalf("asked for %q: want %s at %q, got %+v, %v", asked, branch, head, r, err)
			}
		}
		expect("", "main", "")
		expect("trunk", "trunk", "")

		head := h.Commit(t, "Start", gitserver.Files{"a": "a"})
		h.Git(t, "update-ref", "refs/heads/master", head)
		h.Git(t, "update-ref", "-d", "refs/heads/main")
		expect("", "master", head)

		h.Git(t, "update-ref", "refs/heads/team/dev", head)
		expect("refs/heads/team/dev", "team/dev", head)
		_, err := Clone(t.Context(), h.url, "", h.auth)
		wantError(t, err, report.Refused, nil, "no default", "master, team/dev")
		_, err = Clone(t.Context(), h.url, "mian", h.auth)
		wantError(t, err, report.Refused, nil, `no branch "mian"`, "master, team/dev")
		_, err = Clone(t.Context(), h.url, "a b", h.auth)
		wantError(t, err, report.Usage, nil, "--branch")

		h.Git(t, "symbolic-ref", "HEAD", "refs/heads/team/dev")
		expect("", "team/dev", head)
	})
}

func TestCloneOfASHA256Repository(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		check(os.RemoveAll(h.Dir))
		run(t, "", "git", "init", "--bare", "--object-format=sha256", h.Dir)
		h.Commit(t, "Start", gitserver.Files{"a": "a"})
		_, err := Clone(t.Context(), h.url, "", h.auth)
		wantError(t, err, report.Refused, nil, "SHA-256")
	})
}

func TestAccess(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		head := h.Commit(t, "Start", gitserver.Files{"a": "a"})
		check(Readable(t.Context(), h.url, h.auth))
		check(h.clone(t).CheckWrite(t.Context()))

		wantError(t, Readable(t.Context(), h.url, h.with(gitserver.None)), report.Refused, ErrAuth, "rejected")
		wantError(t, Readable(t.Context(), h.url, Auth{CA: h.auth.CA, KnownHosts: h.auth.KnownHosts}), report.Refused, ErrAuth, "needs a")
		wantError(t, Readable(t.Context(), must(ParseURL(h.url.String()+"-typo")), h.auth), report.Refused, ErrNotFound, "-typo was not found")

		h.auth = h.with(gitserver.ReadOnly)
		r := h.clone(t)
		wantError(t, r.CheckWrite(t.Context()), report.Refused, ErrAuth, "rejected for pushing", "remote: ")
		_, err := r.Push(plan.AllowWrites(t.Context()), change(write("b", "b")))
		wantError(t, err, report.Refused, ErrAuth, "rejected for pushing")
		if h.Head(t) != head || r.Head() != head {
			t.Error("the head has moved")
		}
	})
}

func TestPublic(t *testing.T) {
	t.Parallel()
	h := httpsHost(t)
	withToken := must(ParseURL(strings.Replace(h.URL, "//", "//me:"+h.auth.Token+"@", 1)))
	check(Readable(t.Context(), withToken, Auth{CA: h.auth.CA}))
	check(Readable(t.Context(), h.url, Auth{BearerToken: h.auth.Token, CA: h.auth.CA}))
	if must(Public(t.Context(), withToken, h.auth)) {
		t.Error("a private repository counts as public")
	}

	h.SetPublic(true)
	if !must(Public(t.Context(), h.url, h.with(gitserver.None))) || must(Public(t.Context(), must(ParseURL(h.SSHURL)), h.auth)) {
		t.Error("a public repository must be so by HTTPS alone")
	}
	h.auth.Token = ""
	wantError(t, h.clone(t).CheckWrite(t.Context()), report.Refused, ErrAuth, "none was given", "--token-file")
}

func TestCloneTakesTwoRequestsOnOneConnection(t *testing.T) {
	t.Parallel()
	h := httpsHost(t)
	h.seed(t)
	peers := make(chan string, 10)
	h.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		peers <- r.RemoteAddr
		next.ServeHTTP(w, r)
	})
	h.clone(t)
	if first, second := <-peers, <-peers; first != second || len(peers) > 0 {
		t.Errorf("got requests from %s and %s, and %d more", first, second, len(peers))
	}
}

func TestCloneOutlastsARoughHost(t *testing.T) {
	t.Parallel()
	h := httpsHost(t)
	want := h.seed(t)
	var posts atomic.Int32
	h.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rest, renamed := strings.CutPrefix(r.URL.RequestURI(), "/old/name"); renamed {
			http.Redirect(w, r, "/home/fleet.git"+rest, http.StatusMovedPermanently)
			return
		}
		if r.Method == http.MethodPost {
			switch posts.Add(1) {
			case 1:
				w.WriteHeader(http.StatusTooManyRequests)
				return
			case 2:
				whole := httptest.NewRecorder()
				next.ServeHTTP(whole, r)
				must(w.Write(whole.Body.Next(whole.Body.Len() / 2)))
				check(http.NewResponseController(w).Flush())
				panic(http.ErrAbortHandler)
			}
		}
		next.ServeHTTP(w, r)
	})
	h.url = must(ParseURL("https://" + h.url.Host() + "/old/name"))
	if diff := cmp.Diff(want, contents(h.clone(t).FS())); diff != "" || posts.Load() != 3 {
		t.Errorf("after %d attempts:\n%s", posts.Load(), diff)
	}
}

// BenchmarkClone clones and reads a repository of 1,000 manifests.
func BenchmarkClone(b *testing.B) {
	server := gitserver.Start(b)
	repo, files := server.NewRepo(b, "home/fleet"), gitserver.Files{}
	for i := range 1000 {
		files[fmt.Sprintf("apps/%d/%d.yaml", i/5, i)] = strings.Repeat(fmt.Sprintf("key: value-%d\n", i), 100)
	}
	repo.Commit(b, "Start", files)
	auth := Auth{Token: server.Token, CA: server.CA, PrivateKey: must(server.NewKey(gitserver.ReadOnly)), KnownHosts: server.KnownHosts()}
	for name, address := range map[string]string{"https": repo.URL, "ssh": repo.SSHURL} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				contents(must(Clone(b.Context(), must(ParseURL(address)), "", auth)).FS())
			}
		})
	}
}
