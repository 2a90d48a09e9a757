package secrets

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func generate(t *testing.T) Keyring {
	t.Helper()
	keys, err := Generate()
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestSaveIsPrivate(t *testing.T) {
	root := t.TempDir()
	if err := generate(t).Save(filepath.Join(root, "a", "b", "key")); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]fs.FileMode{"a": 0o700, "a/b": 0o700, "a/b/key": 0o600} {
		if info, err := os.Stat(filepath.Join(root, path)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want %v", path, info, err, want)
		}
	}
}

func TestOfRacingSavesOneWinsAndNothingElseIsLeft(t *testing.T) {
	for name, save := range map[string]func(Keyring, string) error{
		"Save":           Keyring.Save,
		"temporary file": func(k Keyring, path string) error { return createViaTempFile(path, k.Marshal()) },
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "key")
		keys, errs := make([]Keyring, 8), make([]error, 8)
		var saves sync.WaitGroup
		for i := range keys {
			keys[i] = generate(t)
			saves.Go(func() { errs[i] = save(keys[i], path) })
		}
		saves.Wait()

		saved, err := os.ReadFile(path)
		if files, _ := os.ReadDir(dir); err != nil || len(files) != 1 {
			t.Fatalf("%s: left %v, %v", name, files, err)
		}
		for i, err := range errs {
			if won := bytes.Equal(saved, keys[i].Marshal()); won && err != nil || !won && !errors.Is(err, fs.ErrExist) {
				t.Errorf("%s: saved: %t, error: %v", name, won, err)
			}
		}
	}
}

func TestSaveRefusals(t *testing.T) {
	dir := t.TempDir()
	link, file := filepath.Join(dir, "link"), filepath.Join(dir, "file")
	if err := errors.Join(os.Symlink("nowhere", link), os.WriteFile(file, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]report.Code{link: report.Refused, file: report.Refused, filepath.Join(file, "key"): report.Failed} {
		if err := generate(t).Save(path); report.CodeOf(err) != want {
			t.Errorf("%s: got %v, want exit %d", path, err, want)
		}
	}
	if err := (Keyring{}).Save(filepath.Join(dir, "empty")); err == nil {
		t.Error("an empty keyring was saved")
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != 2 {
		t.Errorf("left %v, %v", files, err)
	}
}
