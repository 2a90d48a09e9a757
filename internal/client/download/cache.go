package download

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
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
	file := filepath.Join(c.dir, entryPrefix+hex.EncodeToString(checksum([]byte(key))))
	if stored, _ := os.ReadFile(file); len(stored) >= sha256.Size && bytes.Equal(stored[:sha256.Size], checksum(stored[sha256.Size:])) {
		_ = os.Chtimes(file, time.Time{}, time.Now())
		return stored[sha256.Size:], nil
	}
	data, err := fetch()
	if err == nil {
		c.store(file, data)
	}
	return data, err
}

func (c *Cache) store(file string, data []byte) {
	partial, err := os.CreateTemp(c.dir, entryPrefix)
	if err != nil {
		return
	}
	_, err = partial.Write(append(checksum(data), data...))
	if errors.Join(err, partial.Close()) != nil || os.Rename(partial.Name(), file) != nil {
		_ = os.Remove(partial.Name())
	}
}

func checksum(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}
