package secrets

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// PGPKeys is a set of OpenPGP keys. A private one decrypts, and any can be
// encrypted to. The zero value is empty. Printing it never shows a private key.
type PGPKeys struct {
	// keys are functions for the reason that key.private is one.
	keys []func() *openpgp.Entity
}

// PGPRecipient is a PGP key that a [Rule] names.
type PGPRecipient struct {
	Fingerprint string
	// PublicKey is not in .sops.yaml. [PGPKeys.Complete] fills it in.
	PublicKey []byte
}

// ErrNoPublicKey matches the error for a PGP recipient that cannot be encrypted to.
var ErrNoPublicKey = errors.New("the public key of a PGP recipient is needed")

var armoredKey = regexp.MustCompile(`(?s)-----BEGIN PGP (?:PUBLIC|PRIVATE) KEY BLOCK-----.*?-----END PGP (?:PUBLIC|PRIVATE) KEY BLOCK-----`)

// PGPKeysIn reads the armored keys in a text, and passes over all else.
func PGPKeysIn(data []byte) (keys PGPKeys) {
	for _, block := range armoredKey.FindAllString(string(textfile.Clean(data)), -1) {
		entities, _ := openpgp.ReadArmoredKeyRing(strings.NewReader(block)) // A damaged key is none.
		for _, entity := range entities {
			keys.keys = append(keys.keys, func() *openpgp.Entity { return entity })
		}
	}
	return keys.Merge(PGPKeys{})
}

// ParsePGP reads the output of `gpg --export-secret-keys --armor`. It refuses a
// file with no key that Flux could decrypt with. Errors call it source.
func ParsePGP(source string, data []byte) (PGPKeys, error) {
	const export = "`gpg --export-secret-keys --armor FINGERPRINT`"
	keys := PGPKeysIn(data)
	refuse := func(cause, hint string) (PGPKeys, error) {
		return PGPKeys{}, report.Errorf(report.Usage, "%s %s", source, cause).WithHint("%s", hint)
	}
	switch {
	case !keys.Private().Empty():
		return keys, nil
	case keys.Empty():
		return refuse("holds no armored PGP key, or a damaged one", "give the output of "+export+"; a saved Secret goes in with `pilotlight up --seed FILE`")
	case slices.ContainsFunc(keys.entities(), func(e *openpgp.Entity) bool {
		return slices.ContainsFunc(privateParts(e), func(key *packet.PrivateKey) bool { return key.Encrypted && !key.Dummy() })
	}):
		return refuse("is protected by a passphrase, which Flux cannot enter", "take it off a copy of the key with `gpg --change-passphrase`, and export that")
	}
	return refuse("holds only the public half of a PGP key", "give the output of "+export+"; a key on a smartcard cannot be exported")
}

func (p PGPKeys) entities() (all openpgp.EntityList) {
	for _, key := range p.keys {
		all = append(all, key())
	}
	return all
}

func (p PGPKeys) where(wanted func(*openpgp.Entity) bool) PGPKeys {
	return PGPKeys{slices.DeleteFunc(slices.Clone(p.keys), func(key func() *openpgp.Entity) bool { return !wanted(key()) })}
}

func privateParts(e *openpgp.Entity) []*packet.PrivateKey {
	parts := []*packet.PrivateKey{e.PrivateKey}
	for _, subkey := range e.Subkeys {
		parts = append(parts, subkey.PrivateKey)
	}
	return slices.DeleteFunc(parts, func(key *packet.PrivateKey) bool { return key == nil })
}

func canDecrypt(e *openpgp.Entity) bool {
	return slices.ContainsFunc(privateParts(e), func(key *packet.PrivateKey) bool { return !key.Encrypted && !key.Dummy() })
}

// Empty reports whether the set has no key.
func (p PGPKeys) Empty() bool { return len(p.keys) == 0 }

// Private returns the keys that can decrypt.
func (p PGPKeys) Private() PGPKeys { return p.where(canDecrypt) }

// Fingerprints lists those of the primary keys.
func (p PGPKeys) Fingerprints() (all []string) {
	for _, e := range p.entities() {
		all = append(all, fmt.Sprintf("%X", e.PrimaryKey.Fingerprint))
	}
	return all
}

// String lists the fingerprints.
func (p PGPKeys) String() string { return strings.Join(p.Fingerprints(), ", ") }

// Merge returns the keys of both sets. A private key takes the place of its public half.
func (p PGPKeys) Merge(other PGPKeys) (merged PGPKeys) {
	for _, key := range slices.Concat(p.Private().keys, other.Private().keys, p.keys, other.keys) {
		if !slices.ContainsFunc(merged.entities(), func(have *openpgp.Entity) bool {
			return bytes.Equal(have.PrimaryKey.Fingerprint, key().PrimaryKey.Fingerprint)
		}) {
			merged.keys = append(merged.keys, key)
		}
	}
	return merged
}

// Only returns the keys that sops means by some names: as for gpg, each is the
// fingerprint or ID of a key or a subkey, or an e-mail address.
func (p PGPKeys) Only(names ...string) PGPKeys {
	return p.where(func(e *openpgp.Entity) bool {
		return slices.ContainsFunc(names, func(name string) bool { return isNamed(e, name) })
	})
}

func isNamed(e *openpgp.Entity, name string) bool {
	const shortID = 8
	id := strings.TrimPrefix(strings.ToUpper(strings.TrimSuffix(strings.ReplaceAll(name, " ", ""), "!")), "0X")
	has := func(key *packet.PublicKey) bool {
		return len(id) >= shortID && strings.HasSuffix(fmt.Sprintf("%X", key.Fingerprint), id)
	}
	for _, identity := range e.Identities {
		if name != "" && strings.EqualFold(identity.UserId.Email, name) {
			return true
		}
	}
	return has(e.PrimaryKey) || slices.ContainsFunc(e.Subkeys, func(subkey openpgp.Subkey) bool { return has(subkey.PublicKey) })
}

// Marshal returns the private keys as a file that gpg and kustomize-controller read.
func (p PGPKeys) Marshal() ([]byte, error) {
	return armored(openpgp.PrivateKeyType, func(w io.Writer) error {
		for _, e := range p.Private().entities() {
			if err := e.SerializePrivateWithoutSigning(w, nil); err != nil {
				return fmt.Errorf("cannot write the PGP key %X: %w", e.PrimaryKey.Fingerprint, err)
			}
		}
		return nil
	})
}

func armored(blockType string, write func(io.Writer) error) ([]byte, error) {
	var text bytes.Buffer
	w, err := armor.Encode(&text, blockType, nil)
	if err == nil {
		err = write(w)
	}
	if err == nil {
		err = w.Close()
	}
	return append(text.Bytes(), '\n'), err
}

// Complete gives the PGP recipients of a rule the public keys that the set has of them.
func (p PGPKeys) Complete(rule Rule) Rule {
	rule.PGP = slices.Clone(rule.PGP)
	for i, recipient := range rule.PGP {
		var public bytes.Buffer
		if found := p.Only(recipient.Fingerprint).entities(); len(found) == 1 && found[0].Serialize(&public) == nil {
			rule.PGP[i].PublicKey = public.Bytes()
		}
	}
	return rule
}

// decrypt opens the armored message that holds a file's data key.
func (p PGPKeys) decrypt(message string) (plain []byte, err error) {
	defer recoverAsError(&err)
	block, err := armor.Decode(strings.NewReader(message))
	if err != nil {
		return nil, err
	}
	opened, err := openpgp.ReadMessage(block.Body, p.Private().entities(), nil, nil)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(opened.UnverifiedBody, maxKeyFileSize))
}

// encrypt gives the message that holds a data key for the recipient.
func (r PGPRecipient) encrypt(dataKey []byte) (string, error) {
	to, _ := openpgp.ReadKeyRing(bytes.NewReader(r.PublicKey)) // Complete has written it, or it is missing.
	if len(to) == 0 {
		return "", noPublicKeyError(r.Fingerprint, "is not in the repository")
	}
	message, err := armored("PGP MESSAGE", func(w io.Writer) error {
		plain, err := openpgp.Encrypt(w, to, nil, &openpgp.FileHints{IsBinary: true}, nil)
		if err != nil {
			return err
		}
		if _, err := plain.Write(dataKey); err != nil {
			return err
		}
		return plain.Close()
	})
	if err != nil {
		return "", noPublicKeyError(r.Fingerprint, "has expired, is revoked or cannot encrypt")
	}
	return string(message), nil
}

func noPublicKeyError(fingerprint, cause string) error {
	return report.Errorf(report.Refused, "%w: that of %s %s", ErrNoPublicKey, fingerprint, cause).
		WithHint("commit the output of `gpg --export --armor %s` in a file whose name ends in .asc, such as .sops.pub.asc", fingerprint)
}
