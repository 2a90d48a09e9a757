package download

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	entryPrefix = "download-"
	maxIdle     = 30 * 24 * time.Hour
)

// Cache keeps downloads in a folder, under keys that name content which never
// changes, such as an address with a digest. Several programs may share the
// folder. A nil Cache keeps nothing.
type Cache struct{ dir string }

// OpenCache creates the folder, and deletes the entries that nothing has used for 30 days.
func OpenCache(dir string) (*Cache, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), entryPrefix) && time.Since(info.ModTime()) > maxIdle {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // It only takes up room.
		}
	}
	return &Cache{dir}, err
}

// Unless gives no cache for a private download: what took a login stays in memory.
func (c *Cache) Unless(private bool) *Cache {
	if private {
		return nil
	}
	return c
}

// Get returns the entry, or else fetches and keeps it. An entry that is
// damaged, or cannot be written, costs only a download.
func (c *Cache) Get(key string, fetch func() ([]byte, error)) ([]byte, error) {
	if c == nil {
		return fetch()
	}
	if data, found := c.load(key); found {
		return data, nil
	}
	data, err := fetch()
	if err == nil {
		c.store(key, data)
	}
	return data, err
}

// Files is Get for a tree of files, which fetch may tell it not to keep. Of a
// symbolic link, it keeps only that there is one.
func (c *Cache) Files(key string, fetch func() (_ fs.FS, keep bool, _ error)) (fs.FS, error) {
	if c != nil {
		if packed, found := c.load(key); found {
			return unzip(packed)
		}
	}
	files, keep, err := fetch()
	if c != nil && keep && err == nil {
		if packed, err := zipFS(files); err == nil {
			c.store(key, packed)
		}
	}
	return files, err
}

func (c *Cache) fileOf(key string) string {
	return filepath.Join(c.dir, entryPrefix+hex.EncodeToString(checksum([]byte(key))))
}

func (c *Cache) load(key string) (data []byte, found bool) {
	stored, _ := os.ReadFile(c.fileOf(key))
	if len(stored) < sha256.Size || !bytes.Equal(stored[:sha256.Size], checksum(stored[sha256.Size:])) {
		return nil, false
	}
	_ = os.Chtimes(c.fileOf(key), time.Time{}, time.Now())
	return stored[sha256.Size:], true
}

func (c *Cache) store(key string, data []byte) {
	partial, err := os.CreateTemp(c.dir, entryPrefix)
	if err != nil {
		return
	}
	_, err = partial.Write(append(checksum(data), data...))
	if errors.Join(err, partial.Close()) != nil || os.Rename(partial.Name(), c.fileOf(key)) != nil {
		_ = os.Remove(partial.Name())
	}
}

func checksum(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}
