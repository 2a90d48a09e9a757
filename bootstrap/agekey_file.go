package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// spareKeyStem starts the names of the files beside sops's own, in which a
// cluster's key is saved when that one is taken.
func spareKeyStem(clusterPath string) string {
	return strings.ReplaceAll(path.Join("pilotlight", clusterPath), "/", "-")
}

// spareKeyFiles lists those that exist. Clusters of several repositories may have one path.
func spareKeyFiles(clusterPath string) []string {
	usual, err := secrets.DefaultKeyFile()
	if err != nil {
		return nil
	}
	var files []string
	entries, _ := os.ReadDir(filepath.Dir(usual)) // A folder that cannot be listed gives no key.
	for _, entry := range entries {
		rest, isSpare := strings.CutPrefix(entry.Name(), spareKeyStem(clusterPath))
		if isSpare && strings.TrimLeft(rest, ".0123456789") == ageKeySuffix[1:] {
			files = append(files, filepath.Join(filepath.Dir(usual), entry.Name()))
		}
	}
	return files
}

// freeKeyFile is sops's own file, or else the first spare one that does not exist.
func freeKeyFile(clusterPath string) (string, error) {
	usual, err := secrets.DefaultKeyFile()
	file, stem := usual, filepath.Join(filepath.Dir(usual), spareKeyStem(clusterPath))
	for n := 1; err == nil; n++ {
		if _, missing := os.Lstat(file); missing != nil {
			break
		}
		if file = stem + ageKeySuffix; n > 1 {
			file = fmt.Sprintf("%s.%d%s", stem, n, ageKeySuffix)
		}
	}
	return file, err
}

// completeKeys adds the keys that earlier runs saved beside sops's file, and
// falls back on the cluster's own.
func (s *snapshot) completeKeys() error {
	for _, spare := range spareKeyFiles(s.path) {
		if data, err := os.ReadFile(spare); err == nil {
			saved, err := secrets.ParseKeyring(spare, data)
			if err != nil {
				return err
			}
			s.keys = saved.Merge(s.keys)
		}
	}
	if s.keys.Empty() && !s.live.keys.Empty() {
		s.keys, s.keysFromCluster = s.live.keys, true
	}
	return nil
}

// keyNote is the comment under a generated key. By it, a run that was stopped
// before its commit finds the key again, and no other cluster takes it.
func keyNote(recipient, madeFor string) string {
	return "pilotlight made " + recipient + " for " + madeFor
}

// keysMadeFor lists the public keys whose file has that comment.
func keysMadeFor(keys secrets.Keyring, madeFor string) []string {
	var texts strings.Builder
	for _, source := range keys.Sources() {
		// A source may also be a variable, a command or a pipe, none of which pilotlight wrote.
		if info, err := os.Stat(source); err == nil && info.Mode().IsRegular() {
			data, _ := os.ReadFile(source)
			texts.Write(data)
		}
	}
	return slices.DeleteFunc(keys.Recipients(), func(recipient string) bool { return !strings.Contains(texts.String(), keyNote(recipient, madeFor)) })
}

// planKeyFile puts a new key on disk. It comes before every other change, so
// that nothing is ever encrypted to a key that could be lost.
func (u *up) planKeyFile(context.Context) (plan.Plan, error) {
	if u.key == nil || u.key.saveTo == "" {
		return nil, nil
	}
	return plan.Plan{{
		Title:  "Save a new age key",
		Writes: []Change{{Verb: report.Create, Ref: report.Ref{Kind: kindAgeKey, Name: u.key.saveTo}}},
		Apply: func(context.Context) error {
			if err := u.key.SaveWithComment(u.key.saveTo, u.key.note); errors.Is(err, fs.ErrExist) {
				return errStale
			} else if err != nil {
				return err
			}
			u.warn("back up the new age key "+u.key.saveTo, "keep a copy away from this machine: the repository and this key rebuild the cluster")
			return nil
		},
	}}, nil
}
