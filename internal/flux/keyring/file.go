package keyring

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// spareStem starts the names of the files beside sops's own, in which a
// cluster's key is saved when that one is taken.
func spareStem(clusterPath string) string {
	return strings.ReplaceAll(path.Join("pilotlight", clusterPath), "/", "-")
}

// WithSpare adds the keys that earlier runs saved beside sops's file. There may
// be several, since clusters of several repositories may have one path.
func WithSpare(keys secrets.Keyring, clusterPath string) (secrets.Keyring, error) {
	usual, err := secrets.DefaultKeyFile()
	if err != nil {
		return keys, nil //nolint:nilerr // A user without a home has no such file.
	}
	entries, _ := os.ReadDir(filepath.Dir(usual)) // A folder that cannot be listed gives no key.
	for _, entry := range entries {
		rest, isSpare := strings.CutPrefix(entry.Name(), spareStem(clusterPath))
		if !isSpare || strings.TrimLeft(rest, ".0123456789") != Suffix[1:] {
			continue
		}
		file := filepath.Join(filepath.Dir(usual), entry.Name())
		if data, err := os.ReadFile(file); err == nil {
			saved, err := secrets.ParseKeyring(file, data)
			if err != nil {
				return keys, err
			}
			keys = saved.Merge(keys)
		}
	}
	return keys, nil
}

// FreeFile is sops's own file, or else the first spare one that does not exist.
func FreeFile(clusterPath string) (string, error) {
	usual, err := secrets.DefaultKeyFile()
	file, stem := usual, filepath.Join(filepath.Dir(usual), spareStem(clusterPath))
	for n := 1; err == nil; n++ {
		if _, missing := os.Lstat(file); missing != nil {
			break
		}
		if file = stem + Suffix; n > 1 {
			file = fmt.Sprintf("%s.%d%s", stem, n, Suffix)
		}
	}
	return file, err
}

// Note is the comment under a generated key. By it, a run that was stopped
// before its commit finds the key again, and no other cluster takes it.
func Note(recipient, madeFor string) string {
	return "pilotlight made " + recipient + " for " + madeFor
}

// MadeFor lists the public keys whose file has that Note.
func MadeFor(keys secrets.Keyring, madeFor string) []string {
	var texts strings.Builder
	for _, source := range keys.Sources() {
		if IsFile(source) {
			data, _ := os.ReadFile(source)
			texts.Write(data)
		}
	}
	return sets.Where(keys.Recipients(), func(recipient string) bool { return strings.Contains(texts.String(), Note(recipient, madeFor)) })
}

// IsFile tells a key's file from its other sources: a variable, a command or a pipe.
func IsFile(source string) bool {
	info, err := os.Stat(source)
	return err == nil && info.Mode().IsRegular()
}
