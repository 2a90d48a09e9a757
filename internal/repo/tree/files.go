package tree

import (
	"io/fs"
	"iter"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// Within reports whether name is dir or lies under it.
func Within(dir, name string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// IsOfAnotherCluster reports whether a file lies in one of the clusters' folders, and not in own.
func IsOfAnotherCluster(file, own string, clusters []string) bool {
	return !Within(own, file) && slices.ContainsFunc(clusters, func(cluster string) bool { return Within(cluster, file) })
}

// YAMLFiles yields the YAML files under dir, with their content. Those that cannot be read are left out.
func YAMLFiles(fsys fs.FS, dir string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		_ = fs.WalkDir(fsys, dir, func(name string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type().IsRegular() && isYAML(name) {
				if data, err := fs.ReadFile(fsys, name); err == nil && !yield(name, data) {
					return fs.SkipAll
				}
			}
			return nil
		})
	}
}

// CiphertextOf lists the encrypted files that the cluster at a path reads.
func CiphertextOf(fsys fs.FS, cluster string) []EncryptedFile {
	return Render(fsys, Options{Path: cluster}).Ciphertext()
}

// RecipientsOf lists the age recipients of any of the files.
func RecipientsOf(files []EncryptedFile) (recipients []string) {
	for _, file := range files {
		recipients = sets.Union(recipients, file.Recipients)
	}
	return recipients
}

// NamesOf lists the paths of the files.
func NamesOf(files []EncryptedFile) []string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.File
	}
	return names
}
