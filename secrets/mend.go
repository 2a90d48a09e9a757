package secrets

import (
	"errors"
	"time"
)

// ErrMAC matches the error for a file that opens, but is not as sops left it:
// a line was deleted, or a readable one was changed.
var ErrMAC = errors.New("it was changed without sops, so its MAC does not match")

// Mend accepts what a file holds now, and gives it a MAC that matches. The file
// keeps its data key, so a recipient that was written in by hand gains nothing.
// A file that is sound stays as it is.
func (k Keyring) Mend(data []byte, format Format) ([]byte, error) {
	if _, err := k.openVerified(data, format); !errors.Is(err, ErrMAC) {
		return data, err
	}
	tree, _, err := k.open(data, format)
	if err != nil {
		return nil, err
	}
	tree.Metadata.LastModified = time.Now().UTC()
	return emitEncrypted(tree, format, tree.Metadata.DataKey)
}
