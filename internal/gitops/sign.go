package gitops

import (
	"bytes"
	"io"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const signingKeyName = "the signing key"

// Signer signs commits.
type Signer interface {
	// Sign returns an armored, detached signature of message.
	Sign(message io.Reader) ([]byte, error)
}

// NewSigner opens a private key: OpenPGP, armored or binary, or SSH.
func NewSigner(key []byte, passphrase string) (Signer, error) {
	if ring, err := openpgp.ReadKeyRing(bytes.NewReader(key)); err == nil && len(ring) > 0 {
		return newOpenPGPSigner(ring, passphrase)
	}
	if ring, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(cleanText(key))); err == nil && len(ring) > 0 {
		return newOpenPGPSigner(ring, passphrase)
	}
	signer, err := parseSSHKey(signingKeyName, key, passphrase)
	if err != nil {
		return nil, err
	}
	return sshSigner{signer}, nil
}

type sshSigner struct{ key ssh.Signer }

func (s sshSigner) Sign(message io.Reader) ([]byte, error) {
	signature, err := sshsig.Sign(message, s.key, sshsig.HashSHA512, "git")
	if err != nil {
		return nil, err
	}
	return sshsig.Armor(signature), nil
}

type openPGPSigner struct{ entity *openpgp.Entity }

func newOpenPGPSigner(ring openpgp.EntityList, passphrase string) (Signer, error) {
	const exportHint = "export one key that can sign, with \"gpg --export-secret-keys KEY-ID\""
	if len(ring) > 1 {
		return nil, report.Errorf(report.Usage, "the signing key's file holds %d keys", len(ring)).WithHint(exportHint)
	}
	key, ok := ring[0].SigningKey(time.Now())
	switch {
	case !ok:
		return nil, report.Errorf(report.Usage, "the signing key has expired, is revoked or is not for signing").WithHint(exportHint)
	case key.PrivateKey == nil || key.PrivateKey.Dummy():
		return nil, report.Errorf(report.Usage, "the signing key is a public key, not a private one").WithHint(exportHint)
	case key.PrivateKey.Encrypted && key.PrivateKey.Decrypt([]byte(passphrase)) != nil:
		return nil, passphraseError(signingKeyName, passphrase)
	}
	return openPGPSigner{ring[0]}, nil
}

func (s openPGPSigner) Sign(message io.Reader) ([]byte, error) {
	var signature bytes.Buffer
	err := openpgp.ArmoredDetachSign(&signature, s.entity, message, nil)
	return signature.Bytes(), err
}
