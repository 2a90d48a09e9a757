package secrets

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Save writes the keys to a new file that only its owner can read, and creates
// missing directories likewise. The file appears complete or not at all, and
// is on disk when Save returns. If path exists, it stays as it is and the error
// matches [fs.ErrExist].
func (k Keyring) Save(path string) error { return k.SaveWithComment(path, "") }

// SaveWithComment is [Keyring.Save] with one line of comment under the keys.
func (k Keyring) SaveWithComment(path, comment string) error {
	if k.Empty() {
		return report.Errorf(report.Failed, "there is no age key to save to %s", path)
	}
	data := k.Marshal()
	if comment != "" {
		data = fmt.Appendf(data, "# %s\n", strings.ReplaceAll(comment, "\n", " "))
	}
	err := makeDirs(filepath.Dir(path))
	if err == nil {
		err = createFile(path, data)
	}
	if errors.Is(err, fs.ErrExist) {
		return report.Errorf(report.Refused, "cannot save the age key to %s: %w", path, fs.ErrExist).
			WithHint("a key file is never replaced: choose another name, or move that file away")
	}
	if err != nil {
		return report.Errorf(report.Failed, "cannot save the age key to %s: %w", path, err).
			WithHint("choose a directory that this user can write to")
	}
	syncDir(filepath.Dir(path))
	return nil
}

// makeDirs is os.MkdirAll for directories that must outlive a power cut.
func makeDirs(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDirs(parent); err != nil {
		return err
	}
	defer syncDir(parent)
	return os.MkdirAll(dir, 0o700)
}

// syncDir is best effort: Windows and some file systems cannot sync a directory.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

func writeAndSync(file *os.File, data []byte) error {
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Sync()
}

// createViaTempFile is for systems that have no unnamed files. A kill can leave
// the temporary file behind, beside path and as private as path would be.
func createViaTempFile(path string, data []byte) error {
	if _, err := os.Lstat(path); err == nil {
		return fs.ErrExist
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	if err := errors.Join(writeAndSync(temp, data), temp.Close()); err != nil {
		return err
	}
	if err := os.Link(temp.Name(), path); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// FAT, as on a USB stick, has no hard links.
	return os.Rename(temp.Name(), path)
}
