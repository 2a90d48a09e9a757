package git

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/hiddeco/sshsig"
	cryptossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const signingKeyName = "the signing key"

// Signer signs commits.
type Signer interface {
	// Sign returns an armored, detached signature of message.
	Sign(message io.Reader) ([]byte, error)
}

// NewSigner opens a private key: OpenPGP, armored or binary, or SSH. id chooses
// among the keys of an OpenPGP ring, by the end of a fingerprint.
func NewSigner(key []byte, id, passphrase string) (Signer, error) {
	if ring, err := openpgp.ReadKeyRing(bytes.NewReader(key)); err == nil && len(ring) > 0 {
		return newOpenPGPSigner(ring, id, passphrase)
	}
	if ring, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(textfile.Clean(key))); err == nil && len(ring) > 0 {
		return newOpenPGPSigner(ring, id, passphrase)
	}
	signer, err := ssh.ParseKey(signingKeyName, key, passphrase)
	if err != nil {
		return nil, err
	}
	return sshSigner{signer}, nil
}

type sshSigner struct{ key cryptossh.Signer }

func (s sshSigner) Sign(message io.Reader) ([]byte, error) {
	signature, err := sshsig.Sign(message, s.key, sshsig.HashSHA512, "git")
	if err != nil {
		return nil, err
	}
	return sshsig.Armor(signature), nil
}

type openPGPSigner struct {
	entity *openpgp.Entity
	config *packet.Config
}

// chooseOpenPGPKey gives the key that id names, and the ID of its subkey if it names one.
func chooseOpenPGPKey(ring openpgp.EntityList, id string) (*openpgp.Entity, uint64, error) {
	id = strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(id, " ", "")), "0X")
	names := func(key *packet.PublicKey) bool {
		return len(id) >= 8 && strings.HasSuffix(fmt.Sprintf("%X", key.Fingerprint), id)
	}
	var present []string
	for _, entity := range ring {
		if id == "" && len(ring) == 1 || names(entity.PrimaryKey) {
			return entity, 0, nil
		}
		for _, subkey := range entity.Subkeys {
			if names(subkey.PublicKey) {
				return entity, subkey.PublicKey.KeyId, nil
			}
		}
		present = append(present, entity.PrimaryKey.KeyIdString())
	}
	err := report.Errorf(report.Usage, "--gpg-key-id names no key in the signing key's file")
	if id == "" {
		err = report.Errorf(report.Usage, "the signing key's file holds %d keys", len(ring))
	}
	return nil, 0, err.WithDetails("keys: " + strings.Join(present, ", ")).WithHint("name one of them with --gpg-key-id")
}

func newOpenPGPSigner(ring openpgp.EntityList, id, passphrase string) (Signer, error) {
	const exportHint = "export a key that can sign, with `gpg --export-secret-keys KEY-ID`"
	entity, subkey, err := chooseOpenPGPKey(ring, id)
	if err != nil {
		return nil, err
	}
	key, ok := entity.SigningKeyById(time.Now(), subkey)
	switch {
	case !ok:
		return nil, report.Errorf(report.Usage, "the signing key has expired, is revoked or is not for signing").WithHint(exportHint)
	case key.PrivateKey == nil || key.PrivateKey.Dummy():
		return nil, report.Errorf(report.Usage, "the signing key is a public key, not a private one").WithHint(exportHint)
	case key.PrivateKey.Encrypted && key.PrivateKey.Decrypt([]byte(passphrase)) != nil:
		return nil, ssh.PassphraseError(signingKeyName, passphrase)
	}
	return openPGPSigner{entity, &packet.Config{SigningKeyId: subkey}}, nil
}

func (s openPGPSigner) Sign(message io.Reader) ([]byte, error) {
	var signature bytes.Buffer
	err := openpgp.ArmoredDetachSign(&signature, s.entity, message, s.config)
	return signature.Bytes(), err
}
