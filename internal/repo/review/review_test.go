package review

import (
	"slices"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func writing(content []byte) draft.Commit {
	return draft.Commit{Message: "Set the password\n", Edits: []git.Edit{{Path: "db.yaml", Content: content}, {Path: "old.yaml", Delete: true}}}
}

func TestBranchLastsUntilTheMerge(t *testing.T) {
	branch := func(head fstest.MapFS, content string) string {
		return Request(head, "main", writing([]byte(content))).Branch
	}
	first := branch(fstest.MapFS{}, "one")
	if later := branch(fstest.MapFS{"other.yaml": {Data: []byte("x")}}, "two"); later != first {
		t.Errorf("another's push or new ciphertext renames %s to %s", first, later)
	}
	if branch(fstest.MapFS{"db.yaml": {Data: []byte("one")}}, "two") == first {
		t.Errorf("the merged branch %s is used again", first)
	}
}

func TestDifferences(t *testing.T) {
	keys, err := secrets.Generate()
	if err != nil {
		t.Fatal(err)
	}
	encrypt := func(plain string) []byte {
		encrypted, err := secrets.Encrypt([]byte(plain), secrets.YAML, secrets.Rule{Recipients: keys.Recipients()})
		if err != nil {
			t.Fatal(err)
		}
		return encrypted
	}
	for name, tt := range map[string]struct {
		branch fstest.MapFS
		want   []string
	}{
		"encrypted anew": {fstest.MapFS{"db.yaml": {Data: encrypt("password: one\n")}}, nil},
		"another value":  {fstest.MapFS{"db.yaml": {Data: encrypt("password: two\n")}}, []string{"db.yaml"}},
		"not applied":    {fstest.MapFS{"old.yaml": {}}, []string{"db.yaml", "old.yaml"}},
	} {
		if got := Differences(tt.branch, writing(encrypt("password: one\n")), keys); !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
