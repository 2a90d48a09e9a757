package git

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestPushToAnEmptyRemote(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		r := h.clone(t)
		before := r.FS()
		if sha := mustPush(t, r, change(remove("nothing"))); sha != "" || h.Head(t) != "" {
			t.Errorf("no change made the commit %s", sha)
		}
		first := mustPush(t, r, Commit{
			Message: "Start\n\nparent 0", Author: Author{"Test\nAuthor <x>", "author@example.com>\n"},
			Edits: []Edit{write("clusters/home/a.yaml", "a"), write("größe", "\x00\r\n")},
		})
		second := mustPush(t, r, change(write("clusters/b.yaml", "b")))
		if again := mustPush(t, r, change(write("clusters/b.yaml", "b"))); again != second || r.Head() != second {
			t.Errorf("the head is %s after the same edit, not %s", again, second)
		}
		log := []gitserver.Commit{
			{Hash: second, Author: "pilotlight <pilotlight@localhost>", Subject: "Change"},
			{Hash: first, Author: "Test Author x <author@example.com>", Subject: "Start"},
		}
		files := gitserver.Files{"clusters/home/a.yaml": "a", "größe": "\x00\r\n", "clusters/b.yaml": "b"}
		if diff := cmp.Diff(log, h.Log(t)) + cmp.Diff(files, h.Files(t)); diff != "" {
			t.Error(diff)
		}
		if len(contents(before)) != 0 {
			t.Error("the push changed a tree that was handed out before it")
		}
	})
}

func TestPushTouchesOnlyItsEdits(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		h.seed(t)
		h.Commit(t, "Add", gitserver.Files{"old/deep/file": "x"})
		r := h.clone(t)
		edits := []Edit{write("apps/run.sh", "new"), write("apps/db/db.yaml", "db"), remove("old/deep/file"), remove("shortcut")}
		planned := contents(Overlay(r.FS(), edits))
		mustPush(t, r, change(edits...))

		const want = "A\tapps/db/db.yaml\nM\tapps/run.sh\nD\told/deep/file\nD\tshortcut"
		if got := h.git(t, "diff-tree", "-r", "--name-status", "HEAD^", "HEAD"); got != want {
			t.Errorf("git sees these changes:\n%s", got)
		}
		if diff := cmp.Diff(planned, contents(r.FS())) + cmp.Diff(planned, contents(h.clone(t).FS())); diff != "" {
			t.Error(diff)
		}
		if planned["apps/run.sh"] != "executable new" {
			t.Errorf("the script became %q", planned["apps/run.sh"])
		}
	})
}

func TestPushRefusesPaths(t *testing.T) {
	t.Parallel()
	h := httpsHost(t)
	h.seed(t)
	r, head := h.clone(t), h.Head(t)
	for path, reason := range map[string]string{
		"":              "not a file inside",
		"/etc/passwd":   "not a file inside",
		"apps/../../x":  "not a file inside",
		".git/config":   ".git for itself",
		"apps/.GIT ./x": ".git for itself",
		"git~1":         ".git for itself",
		".g\u200cit/x":  ".git for itself",
		`clusters\home`: "backslash",
		"a\nb":          "control character",
		"apps.yaml/x":   "apps.yaml is a file",
		"shortcut/x/y":  "shortcut is a symbolic link",
		"apps/module/x": "apps/module is a submodule",
		"apps":          "it is a folder",
		"apps/module":   "it is a submodule",
	} {
		for _, edit := range []Edit{write(path, "x"), remove(path)} {
			_, err := r.Push(plan.AllowWrites(t.Context()), change(write("fine", "x"), edit))
			wantError(t, err, report.Refused, nil, fmt.Sprintf("%q", path), reason)
		}
	}
	err := r.CheckEdits([]Edit{write("apps/current", "x"), write("n", "x"), write("n/x", "x"), write(".gitignore", ""), write(".github/a.git", "")})
	wantError(t, err, report.Refused, nil, "it is a symbolic link", `"n": it is a folder`)
	if len(report.Split(err)) != 2 || h.Head(t) != head {
		t.Errorf("want two refusals and no commit, got %s and:\n%s", h.Head(t), shown(err))
	}
}

func TestPushLosesARace(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		lose := func(r *Repository, theirs func() string) {
			t.Helper()
			head, want := r.Head(), theirs()
			_, err := r.Push(plan.AllowWrites(t.Context()), change(write("ours", "x")))
			wantError(t, err, report.Failed, ErrMoved)
			if got := h.Head(t); got != want || r.Head() != head {
				t.Errorf("the remote is at %s, not at their %s; the clone is at %q", got, want, r.Head())
			}
		}
		lose(h.clone(t), func() string {
			h.Git(t, "symbolic-ref", "HEAD", "refs/heads/master")
			return h.Commit(t, "First, on another branch", gitserver.Files{"theirs": "1"})
		})
		lose(h.clone(t), func() string { return h.Commit(t, "Ahead", gitserver.Files{"theirs": "2"}) })

		// The hook runs after the refs were listed and before ours is updated.
		lose(h.clone(t), func() string {
			h.SetHook(t, "pre-receive", "unset GIT_QUARANTINE_PATH; git update-ref HEAD HEAD^")
			return h.git(t, "rev-parse", "HEAD^")
		})
		first := h.Head(t)
		h.Git(t, "update-ref", "-d", "HEAD")
		h.Git(t, "symbolic-ref", "HEAD", "refs/heads/main")
		h.SetHook(t, "pre-receive", "unset GIT_QUARANTINE_PATH; git update-ref HEAD "+first)
		r := h.clone(t)
		_, err := r.Push(plan.AllowWrites(t.Context()), change(write("ours", "x")))
		wantError(t, err, report.Failed, ErrMoved)
	})
}

func TestPushIsRejected(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		head := h.Commit(t, "Start", gitserver.Files{"a": "a"})
		h.SetHook(t, "pre-receive", `grep -q refs/heads/main || exit 0; printf 'main is protected\n\033[2Jask first\n'; exit 1`)
		r, c := h.clone(t), change(write("b", "b"))
		_, err := r.Push(plan.AllowWrites(t.Context()), c)
		wantError(t, err, report.Refused, nil, "pre-receive hook declined\nremote: main is protected\nremote: [2Jask first\n", "--pull-request")

		c.Branch = "review/b"
		sha := mustPush(t, r, c)
		if got := h.git(t, "rev-list", "review/b"); got != sha+"\n"+head || h.Head(t) != head || r.Head() != head {
			t.Errorf("the review branch has %q, and main is at %s", got, h.Head(t))
		}
		c.Message = "Another"
		_, err = r.Push(plan.AllowWrites(t.Context()), c)
		wantError(t, err, report.Refused, nil, "review/b")
	})
}

func TestPushWaitsForAnotherWritersLock(t *testing.T) {
	t.Parallel()
	h := httpsHost(t)
	h.Commit(t, "Start", gitserver.Files{"a": "a"})
	check(os.WriteFile(filepath.Join(h.Dir, "refs/heads/main.lock"), nil, 0o600))
	h.SetHook(t, "pre-receive", "if [ -e tried ]; then rm refs/heads/main.lock; fi; touch tried")
	if sha := mustPush(t, h.clone(t), change(write("b", "b"))); sha != h.Head(t) {
		t.Error("the commit is not on the remote")
	}
}

func TestPushWhoseAnswerIsLost(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		taken  bool
		answer func(http.ResponseWriter)
	}{
		"taken, then cut off":   {true, func(http.ResponseWriter) { panic(http.ErrAbortHandler) }},
		"taken, then a bad end": {true, func(w http.ResponseWriter) { must(w.Write([]byte("<html>"))) }},
		"never taken":           {false, func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := httpsHost(t)
			r := h.clone(t)
			var lost atomic.Bool
			h.intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
				if req.Method != http.MethodPost || lost.Swap(true) {
					next.ServeHTTP(w, req)
					return
				}
				if tt.taken {
					next.ServeHTTP(httptest.NewRecorder(), req)
				}
				tt.answer(w)
			})
			sha := mustPush(t, r, change(write("a", "a")))
			if log := h.Log(t); len(log) != 1 || log[0].Hash != sha || string(must(fs.ReadFile(r.FS(), "a"))) != "a" {
				t.Errorf("pushed %s, and the remote has %v", sha, log)
			}
		})
	}
}

func TestPushStopsWhenCancelled(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		// The hook says that it has started, then waits to be let go.
		pipe := filepath.Join(t.TempDir(), "pipe")
		run(t, "", "mkfifo", pipe)
		h.SetHook(t, "pre-receive", "cat '"+pipe+"'; exit 1")
		r := h.clone(t)
		ctx, cancel := context.WithCancel(t.Context())
		release := make(chan *os.File, 1)
		go func() {
			release <- must(os.OpenFile(pipe, os.O_WRONLY, 0))
			cancel()
		}()
		_, err := r.Push(plan.AllowWrites(ctx), change(write("a", "a")))
		wantError(t, err, report.Failed, context.Canceled, "interrupted")
		check((<-release).Close())
	})
}
