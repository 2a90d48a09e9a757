package secrets

import (
	"slices"
	"strings"
	"time"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	sopsage "github.com/getsops/sops/v3/age"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// sopsVersion is recorded in each file. A test keeps it equal to the version in
// go.mod: sops's own constant would link its command-line framework.
const sopsVersion = "3.13.3"

// Encrypt encrypts a file as sops would under rule, whose PathRegex it ignores.
// Each call gives different bytes, so compare plaintexts to tell a change.
//
// A rule is refused if the result would lock one of its keys out: a key service,
// or a PGP recipient whose public key [PGPKeys.Complete] has not filled in.
func Encrypt(plain []byte, format Format, rule Rule) ([]byte, error) {
	if err := rule.validate(); err != nil {
		return nil, err
	}
	fresh, err := newLock(rule.Recipients, rule.PGP)
	if err != nil {
		return nil, err
	}
	return seal(plain, format, rule.metadata(), fresh)
}

// Reencrypt encrypts a sops file afresh, with a new data key, for exactly the
// given age recipients. The same values stay readable as before. A file whose
// [Envelope] has KeyServices is refused, since the result would lock those out.
//
// The file keeps its PGP recipients. If the keyring lacks one of their public
// keys, the file keeps its data key too, and so cannot lose an age recipient.
func (k Keyring) Reencrypt(data []byte, format Format, recipients []string) ([]byte, error) {
	tree, err := k.openVerified(data, format)
	if err != nil {
		return nil, err
	}
	return k.reseal(tree, format, tree.Metadata, recipients)
}

// Edit passes the plaintext of a sops file through change, and encrypts the
// result as the file was: for the same recipients, with the same values left
// readable. If the plaintext stays the same, so does the file.
func (k Keyring) Edit(data []byte, format Format, change func(plain []byte) ([]byte, error)) ([]byte, error) {
	tree, err := k.openVerified(data, format)
	if err != nil {
		return nil, err
	}
	before, err := emitPlain(tree, format)
	if err != nil {
		return nil, err
	}
	after, err := change(slices.Clone(before))
	if err != nil {
		return nil, err
	}
	if slices.Equal(before, after) {
		return data, nil
	}
	next, err := k.nextLock(tree.Metadata, envelopeOf(tree.Metadata).Recipients)
	if err != nil {
		return nil, err
	}
	return seal(after, format, tree.Metadata, next)
}

// seal encrypts the values of a plain file that metadata selects.
func seal(plain []byte, format Format, metadata sops.Metadata, l lock) ([]byte, error) {
	branches, err := format.loadPlain(plain)
	if err != nil {
		return nil, err
	}
	if len(branches) == 0 {
		return nil, report.Errorf(report.Usage, "there is nothing to encrypt").WithHint("give a file with at least one key")
	}
	if hasMetadata(branches, format) {
		return nil, report.Errorf(report.Usage, "the text to encrypt is already encrypted, or has a top-level key \"sops\"").
			WithHint("decrypt it first, or rename that key")
	}
	return sealTree(sops.Tree{Branches: branches, Metadata: metadata}, format, l)
}

// reseal encrypts a tree that has been opened, for these age recipients and its PGP ones.
func (k Keyring) reseal(tree sops.Tree, format Format, opened sops.Metadata, recipients []string) ([]byte, error) {
	next, err := k.nextLock(opened, recipients)
	if err != nil {
		return nil, err
	}
	return sealTree(tree, format, next)
}

// sealTree encrypts a plain tree.
func sealTree(tree sops.Tree, format Format, l lock) ([]byte, error) {
	tree.Metadata.KeyGroups = []sops.KeyGroup{l.group}
	tree.Metadata.LastModified = time.Now().UTC()
	tree.Metadata.Version = sopsVersion
	encrypted, err := emitEncrypted(tree, format, l.dataKey)
	if err != nil {
		return nil, report.Errorf(report.Usage, "the text has a key or a value that sops cannot encrypt").
			WithHint("quote keys that look like numbers or booleans, and numbers beyond 64 bits")
	}
	return encrypted, nil
}

func emitEncrypted(tree sops.Tree, format Format, dataKey []byte) (encrypted []byte, err error) {
	defer recoverAsError(&err)
	cipher := aes.NewCipher()
	mac, err := tree.Encrypt(dataKey, cipher)
	if err != nil {
		return nil, err
	}
	tree.Metadata.MessageAuthenticationCode, err = cipher.Encrypt(mac, dataKey, tree.Metadata.LastModified.Format(time.RFC3339))
	if err != nil {
		return nil, err
	}
	format.keepTextExact(tree.Branches)
	return format.store().EmitEncryptedFile(tree)
}

// parseRecipients names a bad recipient by its position, since it may be a
// private key.
func parseRecipients(recipients []string) (sops.KeyGroup, error) {
	const hint = "a recipient starts with age1; `age-keygen -y FILE` prints the one that belongs to a key file"
	if len(recipients) == 0 {
		return nil, report.Errorf(report.Usage, "there is no age recipient to encrypt to").WithHint(hint)
	}
	var group sops.KeyGroup
	var seen []string
	for i, recipient := range recipients {
		if hasPrivateKey(recipient) {
			return nil, report.Errorf(report.Usage, "age recipient %d is a private key, but its public key is needed", i+1).WithHint(hint)
		}
		key, err := sopsage.MasterKeyFromRecipient(recipient)
		if err != nil || strings.Contains(key.Recipient, ",") {
			return nil, report.Errorf(report.Usage, "age recipient %d is not a valid public key", i+1).WithHint(hint)
		}
		if !slices.Contains(seen, key.Recipient) {
			seen = append(seen, key.Recipient)
			group = append(group, key)
		}
	}
	return group, nil
}
