package secrets

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// createFile fills a file that has no name, and then names it. A kill before
// that leaves nothing behind.
func createFile(path string, data []byte) error {
	file, err := os.OpenFile(filepath.Dir(path), os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return createViaTempFile(path, data)
	}
	defer func() { _ = file.Close() }()
	if err := writeAndSync(file, data); err != nil {
		return err
	}
	unnamed := fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	if err := unix.Linkat(unix.AT_FDCWD, unnamed, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW); err != nil {
		return createViaTempFile(path, data)
	}
	return file.Sync()
}
