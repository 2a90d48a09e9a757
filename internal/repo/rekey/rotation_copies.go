package rekey

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

var (
	privateKey = regexp.MustCompile(`AGE-SECRET-KEY-[0-9A-Z-]+`)
	// encoded is base64 that is long enough to hold a private key.
	encoded = regexp.MustCompile(`[A-Za-z0-9+/]{96,}={0,2}`)
)

// ReplaceCopies puts the new private key wherever an encrypted file holds an old
// one, as a sops-age in git does. It follows Apply, and passes over the files
// that an old or a removed key still opens, or that show the old key to anyone.
func (r Rotation) ReplaceCopies(d *draft.Draft) error {
	var errs []error
	for _, file := range Find(d.FS()) {
		plain, err := r.Keys.DecryptUnverified(file.Data, file.Format)
		exposed := sets.Overlap(file.Recipients, sets.Union(r.Retired(), r.Removed)) || !bytes.Equal(r.withNewKey(file.Data), file.Data)
		if err != nil || exposed || bytes.Equal(r.withNewKey(plain), plain) {
			continue
		}
		errs = append(errs, d.Edit(file.Name, func(data []byte) ([]byte, error) {
			return r.Keys.Edit(data, file.Format, func(plain []byte) ([]byte, error) { return r.withNewKey(plain), nil })
		}))
	}
	return errors.Join(errs...)
}

// FileWithKey names a file that holds a private key and is encrypted to one of
// the recipients, or is "". They keep that key, since git's history stays.
func FileWithKey(fsys fs.FS, keys, key secrets.Keyring, recipients []string) string {
	private := privateKey.Find(key.Marshal())
	for _, file := range Find(fsys) {
		if !sets.Overlap(file.Recipients, recipients) {
			continue
		}
		plain, _ := keys.DecryptUnverified(file.Data, file.Format) // Apply reports a file that does not open.
		if bytes.Contains(plain, private) || slices.ContainsFunc(encoded.FindAll(plain, -1), func(text []byte) bool {
			decoded, _ := base64.StdEncoding.AppendDecode(nil, text) // What is not base64 holds no key.
			return bytes.Contains(decoded, private)
		}) {
			return file.Name
		}
	}
	return ""
}

func (r Rotation) withNewKey(plain []byte) []byte {
	return encoded.ReplaceAllFunc(r.swapKeys(plain), func(text []byte) []byte {
		decoded, err := base64.StdEncoding.AppendDecode(nil, text)
		if swapped := r.swapKeys(decoded); err == nil && !bytes.Equal(swapped, decoded) {
			return base64.StdEncoding.AppendEncode(nil, swapped)
		}
		return text
	})
}

// swapKeys also mends the comment that names a key file's public key.
func (r Rotation) swapKeys(text []byte) []byte {
	for _, recipient := range sets.Without(r.Old.Recipients(), r.Backup) {
		if old := privateKey.Find(r.Old.Only(recipient).Marshal()); bytes.Contains(text, old) {
			text = bytes.ReplaceAll(text, old, privateKey.Find(r.New.Marshal()))
			text = bytes.ReplaceAll(text, []byte(recipient), []byte(r.New.Recipients()[0]))
		}
	}
	return text
}
