package workcopy

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/google/go-cmp/cmp"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestListsWhatGitWouldKeep(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) {
		ok(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		ok(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	repository, err := git.PlainInit(dir, false)
	ok(t, err)
	worktree, err := repository.Worktree()
	ok(t, err)
	write("apps/forced.dec.yaml", "")
	_, err = worktree.Add("apps/forced.dec.yaml")
	ok(t, err)
	write(".gitignore", "\uFEFF*.dec.yaml\r\n# a comment\r\n\r\n/build/\r\n")
	write(".git/info/exclude", "scratch.yaml")
	write("apps/.gitignore", "!wanted.dec.yaml")
	for _, name := range []string{"apps/new.yaml", "apps/plain.dec.yaml", "apps/wanted.dec.yaml", "build/out.yaml", "scratch.yaml", "only/ignored.dec.yaml"} {
		write(name, "")
	}
	ok(t, os.MkdirAll(filepath.Join(dir, "empty/too"), 0o755))

	root, below, found := Root(filepath.Join(dir, "empty/too"))
	if root != dir || below != "empty/too" || !found {
		t.Fatalf("Root gives %q, %q, %t", root, below, found)
	}
	c, err := Open(root)
	ok(t, err)
	defer func() { ok(t, c.Close()) }()
	var got []string
	ok(t, fs.WalkDir(c, ".", func(name string, _ fs.DirEntry, err error) error {
		got = append(got, name)
		return err
	}))
	want := []string{".", ".gitignore", "apps", "apps/.gitignore", "apps/forced.dec.yaml", "apps/new.yaml", "apps/wanted.dec.yaml"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if c.Untracked("apps/forced.dec.yaml") || !c.Untracked("apps/new.yaml") {
		t.Error("Untracked does not follow the index")
	}
}

func TestReadsNothingOutside(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "private")
	ok(t, os.WriteFile(outside, []byte("private"), 0o600))
	ok(t, os.Symlink(outside, filepath.Join(dir, "link")))
	c, err := Open(dir)
	ok(t, err)
	defer func() { ok(t, c.Close()) }()
	if data, err := fs.ReadFile(c, "link"); err == nil {
		t.Errorf("read %q through a link", data)
	}
}
