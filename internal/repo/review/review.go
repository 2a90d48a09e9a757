// Package review turns a commit into a pull request that a later run finds
// again without any state of its own. Start with Request.
package review

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Request proposes commit for the branch base, whose files are head.
//
// The request's branch is named after the files that the commit touches, as they
// are before it. So it keeps its name when others push, and gets a new one once
// it is merged. What the commit writes plays no part: ciphertext differs each
// time, and a hash of plaintext would give a secret away.
func Request(head fs.FS, base string, commit draft.Commit) githost.PullRequest {
	identity := fmt.Appendf(nil, "%q %q", base, commit.Message)
	var files strings.Builder
	for _, edit := range commit.Edits {
		before, _ := fs.ReadFile(head, edit.Path) // A new file has no content yet.
		identity = fmt.Appendf(identity, " %q %x", edit.Path, sha256.Sum256(before))
		files.WriteString("    " + edit.Path + "\n")
	}
	title, reasons, _ := strings.Cut(commit.Message, "\n")
	sum := sha256.Sum256(identity)
	return githost.PullRequest{
		Title:  title,
		Body:   strings.TrimSpace(reasons+"\nFiles:") + "\n\n" + files.String() + "\nAfter the merge, run the same pilotlight command again to finish the job.\n",
		Branch: fmt.Sprintf("pilotlight-%x", sum[:4]),
		Base:   base,
	}
}

// Differences lists the files that a branch does not have as commit would leave
// them. Encrypted files are compared by their recipients and their plaintext.
func Differences(branch fs.FS, commit draft.Commit, keys secrets.Keyring) []string {
	var files []string
	for _, edit := range commit.Edits {
		present, err := fs.ReadFile(branch, edit.Path)
		if missing := err != nil; missing != edit.Delete || !missing && !same(present, edit.Content, secrets.FormatOf(edit.Path), keys) {
			files = append(files, edit.Path)
		}
	}
	return files
}

func same(a, b []byte, format secrets.Format, keys secrets.Keyring) bool {
	if bytes.Equal(a, b) {
		return true
	}
	envelopeA, _ := secrets.Inspect(a, format)
	envelopeB, _ := secrets.Inspect(b, format)
	plainA, errA := keys.Decrypt(a, format)
	plainB, errB := keys.Decrypt(b, format)
	return errA == nil && errB == nil && bytes.Equal(plainA, plainB) && slices.Equal(envelopeA.Recipients, envelopeB.Recipients)
}
