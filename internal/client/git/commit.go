package git

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
)

// Commit is what Repository.Push writes.
type Commit struct {
	Message string
	Author  Author
	Edits   []Edit
	// Signer, if set, signs the commit.
	Signer Signer
	// Branch, if set, is a new branch that takes the commit for a review. The
	// Repository stays on its own branch, whose head has not moved.
	Branch string
}

// Author is who a commit is by. An empty field falls back to pilotlight's own.
type Author struct{ Name, Email string }

// DefaultAuthor returns the author that the environment or git's global
// configuration names, or else pilotlight itself.
func DefaultAuthor() Author {
	user := globalConfig().Section("user")
	return Author{
		Name:  cmp.Or(os.Getenv("GIT_AUTHOR_NAME"), user.Option("name")),
		Email: cmp.Or(os.Getenv("GIT_AUTHOR_EMAIL"), user.Option("email")),
	}.cleaned()
}

func globalConfig() *config.Config {
	var files []string
	if file, set := os.LookupEnv("GIT_CONFIG_GLOBAL"); set {
		files = []string{file}
	} else if home, err := os.UserHomeDir(); err == nil {
		xdg := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
		files = []string{filepath.Join(xdg, "git", "config"), filepath.Join(home, ".gitconfig")}
	}
	merged := config.New()
	for _, file := range files {
		// A recovery must not fail for the sake of a name: take what can be read.
		if content, err := os.ReadFile(file); err == nil {
			_ = config.NewDecoder(bytes.NewReader(textfile.Clean(content))).Decode(merged)
		}
	}
	return merged
}

var angleBrackets = strings.NewReplacer("<", "", ">", "")

// cleaned drops whatever would end a field of the commit's header.
func (a Author) cleaned() Author {
	clean := func(field string) string {
		return strings.Join(strings.Fields(printable(angleBrackets.Replace(field))), " ")
	}
	return Author{Name: cmp.Or(clean(a.Name), "pilotlight"), Email: cmp.Or(clean(a.Email), "pilotlight@localhost")}
}

// encode returns the commit of tree on top of parent, which is zero for the first.
func (c Commit) encode(tree, parent plumbing.Hash) (plumbing.EncodedObject, error) {
	author := c.Author.cleaned()
	signature := object.Signature{Name: author.Name, Email: author.Email, When: time.Now()}
	commit := object.Commit{
		Author:    signature,
		Committer: signature,
		Message:   strings.TrimSpace(strings.ReplaceAll(c.Message, "\x00", "")) + "\n",
		TreeHash:  tree,
	}
	if !parent.IsZero() {
		commit.ParentHashes = []plumbing.Hash{parent}
	}
	unsigned := &plumbing.MemoryObject{}
	if err := commit.Encode(unsigned); err != nil || c.Signer == nil {
		return unsigned, err
	}
	payload, err := unsigned.Reader()
	if err != nil {
		return nil, err
	}
	defer closeQuietly(payload)
	armored, err := c.Signer.Sign(payload)
	if err != nil {
		return nil, fmt.Errorf("sign the commit: %w", err)
	}
	commit.PGPSignature = string(armored)
	signed := &plumbing.MemoryObject{}
	return signed, commit.Encode(signed)
}
