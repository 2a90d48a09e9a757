package git

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

func TestCheckOut(t *testing.T) {
	server := gitserver.Start(t)
	repo := server.NewRepo(t, "home/fleet")
	commits := map[string]string{}
	for _, tag := range []string{"v1.10.0", "v1.9.0", "v1.11", "v1.12.0-rc.1", "v2.0.0"} {
		commits[tag] = repo.Commit(t, "Release", gitserver.Files{"version": tag})
		repo.Git(t, "tag", tag)
	}
	untagged := repo.Commit(t, "Work", gitserver.Files{"version": "untagged"})
	repo.AddSubmodule(t, "vendor/base", "../base.git", commits["v2.0.0"])
	u, err := ParseURL(repo.URL)
	if err != nil {
		t.Fatal(err)
	}
	auth := Auth{Token: server.Token, CA: server.CA}

	for _, servesAnyCommit := range []string{"true", "false"} {
		repo.Git(t, "config", "uploadpack.allowReachableSHA1InWant", servesAnyCommit)
		for revision, want := range map[flux.Revision]string{
			{Ref: "refs/tags/v1.9.0"}:         "v1.9.0",
			{SemVer: "1.x"}:                   "v1.10.0",
			{SemVer: ">=1.0.0-0 <2.0.0-0"}:    "v1.12.0-rc.1",
			{Commit: untagged}:                "untagged",
			{Ref: "refs/tags/v3"}:             "error: has no refs/tags/v3",
			{SemVer: "3.x"}:                   "error: has no tag in the range 3.x",
			{Commit: untagged[:8]}:            "error: has no commit with the whole hash",
			{Commit: strings.Repeat("1", 40)}: "error: 1111111111",
		} {
			found, err := CheckOut(t.Context(), u, auth, revision)
			if words, fails := strings.CutPrefix(want, "error: "); fails || err != nil {
				if !fails || err == nil || !strings.Contains(err.Error(), words) {
					t.Errorf("%s: the error is %v, want %s", revision, err, want)
				}
			} else if got, _ := fs.ReadFile(found.Files, "version"); string(got) != want {
				t.Errorf("%s: got %s, want %s", revision, got, want)
			}
		}
	}

	head, err := CheckOut(t.Context(), u, auth, flux.Revision{Ref: "refs/heads/main"})
	if err != nil {
		t.Fatal(err)
	}
	want := Submodule{Path: "vendor/base", URL: "../base.git", Commit: commits["v2.0.0"]}
	if got := Submodules(Overlay(head.Files, []Edit{{Path: "vendor/note", Content: []byte("new")}})); len(got) != 1 || got[0] != want {
		t.Errorf("the submodules are %v, want %v", got, want)
	}
}
