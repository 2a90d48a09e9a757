package git

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestAt(t *testing.T) {
	overBoth(t, func(t *testing.T, h host) {
		commits := map[string]string{}
		for _, name := range []string{"tagged", "past", "main", "next", "fork"} {
			commits[name] = h.Commit(t, "Write "+name, gitserver.Files{"name": name})
		}
		h.git(t, "-c", "user.name=Test", "-c", "user.email=test@example.com", "tag", "-a", "-m", "One", "v1", commits["tagged"])
		for ref, name := range map[string]string{
			"heads/main": "main", "heads/feature/next": "next", "pull/7/head": "next", "pull/6/head": "past", "pull/8/head": "fork",
		} {
			h.git(t, "update-ref", "refs/"+ref, commits[name])
		}
		r := h.clone(t)

		for _, test := range []struct{ ref, name, tip string }{
			{"", "main", "refs/heads/main"},
			{"feature/next", "next", "refs/heads/feature/next"},
			{"refs/heads/feature/next", "next", "refs/heads/feature/next"},
			{"v1", "tagged", "refs/tags/v1"},
			{"refs/pull/7/head", "next", "refs/heads/feature/next"},
			{"pull/6/head", "past", ""},
			{commits["next"], "next", "refs/heads/feature/next"},
			{commits["past"], "past", ""},
			{strings.ToUpper(commits["past"][:9]), "past", ""},
		} {
			at, tip, err := r.At(t.Context(), test.ref)
			if err != nil {
				t.Fatalf("%q: %s", test.ref, shown(err))
			}
			if name := string(must(fs.ReadFile(at.FS(), "name"))); at.Head() != commits[test.name] || name != test.name || tip != test.tip {
				t.Errorf("%q leads to %s, the tip of %q; want %s and %q", test.ref, name, tip, test.name, test.tip)
			}
		}
		for ref, words := range map[string]string{
			"nxet": `no branch, tag or ref "nxet"`, "refs/pull/8/head": "on no branch", commits["fork"]: "on no branch", "0000000": "on no branch",
		} {
			_, _, err := r.At(t.Context(), ref)
			wantError(t, err, report.Refused, nil, words)
		}

		at, _, err := r.At(t.Context(), "")
		check(err)
		wantError(t, at.remote.converse(t.Context(), receivePack, func(session) error { return nil }), report.Refused, nil, "reading only")
		if r.Head() != commits["main"] || r.remote.readOnly {
			t.Error("At has changed the clone that it started from")
		}
	})
}
