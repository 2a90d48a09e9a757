package git

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"testing"
	"testing/fstest"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/google/go-cmp/cmp"
)

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
}

func TestOverlay(t *testing.T) {
	base := fstest.MapFS{
		"kept":           {Data: []byte("old")},
		"run.sh":         {Data: []byte("old"), Mode: 0o755},
		"gone/deep/file": {},
		"was-folder/x":   {},
		"was-file":       {},
		"apps/a":         {Data: []byte("old")},
		"shortcut":       link("apps/a"),
		"was-link":       link("apps"),
		"module":         {Mode: fs.ModeDir},
	}
	got := Overlay(base, []Edit{
		write("run.sh", "new"), write("./apps/a", "first"), write("apps/a", "last"),
		remove("gone/deep/file"), remove("never/there"), remove("module/nothing"),
		write("was-folder", "new"), remove("was-folder/x"),
		write("was-file/x", "new"), remove("was-file"),
		write("was-link/x", "new"), remove("was-link"),
		write("../outside", "new"),
	})
	want := map[string]string{
		"kept": "old", "run.sh": "executable new", "apps": "folder", "apps/a": "last", "shortcut": "link to apps/a",
		"was-folder": "new", "was-file": "folder", "was-file/x": "new", "was-link": "folder", "was-link/x": "new", "module": "folder",
	}
	if diff := cmp.Diff(want, contents(got)); diff != "" {
		t.Error(diff)
	}
	if through := string(must(fs.ReadFile(got, "shortcut"))); through != "last" {
		t.Errorf("the link leads to %q, not to the edit", through)
	}
	if err := fstest.TestFS(got, "kept", "was-link/x"); err != nil {
		t.Error(err)
	}
}

func TestLinksStayInsideTheTree(t *testing.T) {
	fsys := Overlay(fstest.MapFS{
		"a/file": {Data: []byte("inside")}, "a/b/up": link("../file"), "b": link("a/b/"),
		"absolute": link("/a/file"), "above": link("../a/file"), "loop": link("loop"),
	}, nil)
	if got := string(must(fs.ReadFile(fsys, "b/up"))); got != "inside" {
		t.Errorf("got %q", got)
	}
	for name, want := range map[string]error{"absolute": fs.ErrNotExist, "above": fs.ErrNotExist, "a/file/x": fs.ErrNotExist, "loop": errLinkLoop, "a": errIsFolder} {
		if _, err := fs.ReadFile(fsys, name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

// What is checked before a push is the overlay, so it must be what is pushed.
func TestOverlayAgreesWithTheCommit(t *testing.T) {
	rounds := 500
	if os.Getenv("SOAK") == "1" {
		rounds = 50_000
	}
	random, head, applied := rand.New(rand.NewPCG(1, 2)), newFolder(nil), 0
	files, stored := fstest.MapFS{}, objects{}
	for round := range rounds {
		edits := make([]Edit, 1+random.IntN(4))
		for i := range edits {
			for range 1 + random.IntN(3) {
				edits[i].Path = path.Join(edits[i].Path, []string{"a", "a.b", "c"}[random.IntN(3)])
			}
			edits[i].Content, edits[i].Delete = fmt.Append(nil, round, i), random.IntN(2) == 0
		}
		root, err := applyEdits(head, edits)
		if err != nil {
			continue
		}
		for _, edit := range edits {
			if edit.Delete {
				delete(files, edit.Path)
			} else {
				files[edit.Path] = &fstest.MapFile{Data: edit.Content}
			}
		}
		check(stored.add(root))
		next := must(stored.node(filemode.Dir, root.hash))
		want := contents(files)
		if diff := cmp.Diff(want, contents(treeFS{next})) + cmp.Diff(want, contents(Overlay(treeFS{head}, edits))); diff != "" {
			t.Fatalf("after %v:\n%s", edits, diff)
		}
		if head, applied = next, applied+1; applied%6 == 0 {
			head, files = newFolder(nil), fstest.MapFS{}
		}
	}
	if applied < rounds/4 {
		t.Errorf("only %d of %d rounds had edits that could be committed", applied, rounds)
	}
}
