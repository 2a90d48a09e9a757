package netbird

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Mark ends the name of a cluster's network. Many clusters are called home, but
// no two have the same repository, given as HOST/OWNER/NAME, and path.
func Mark(repository, path string) string { return digest(strings.ToLower(repository), path) }

// HasMark reports whether a network's name was made for this path and repository.
// Some names in git were made from the repository's address as it was spelled.
func HasMark(name, path string, spellings ...string) bool {
	return slices.ContainsFunc(spellings, func(repository string) bool {
		return strings.HasSuffix(name, Mark(repository, path)) || strings.HasSuffix(name, digest(repository, path))
	})
}

func digest(repository, path string) string {
	sum := sha256.Sum256([]byte(repository + "\n" + path))
	return fmt.Sprintf("-%x", sum[:4])
}
