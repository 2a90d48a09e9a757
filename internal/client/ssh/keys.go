package ssh

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ErrPassphrase matches the error for a key whose passphrase is missing or wrong.
var ErrPassphrase = errors.New("passphrase")

// ParseKey opens a private key that came from source, a flag or a phrase.
// Its errors never wrap a parser's, which may quote the key.
func ParseKey(source string, key []byte, passphrase string) (ssh.Signer, error) {
	key = textfile.Clean(key)
	signer, err := ssh.ParsePrivateKey(key)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if passphrase == "" {
			return nil, PassphraseError(source, passphrase)
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(key, []byte(passphrase))
	}
	switch {
	case err == nil:
		return signer, nil
	case errors.Is(err, x509.IncorrectPasswordError):
		return nil, PassphraseError(source, passphrase)
	case IsPublicKey(key):
		return nil, report.Errorf(report.Usage, "%s is a public key, not a private one", source).
			WithHint("give the private half: for SSH, the file of the same name without .pub")
	}
	return nil, report.Errorf(report.Usage, "%s is not a private key that pilotlight can read", source).
		WithHint("give the whole file, from its BEGIN line to its END line; a key on a hardware token works only through ssh-agent")
}

// PassphraseError says that a key's passphrase is missing or wrong. It matches [ErrPassphrase].
func PassphraseError(source, passphrase string) error {
	if passphrase == "" {
		return report.Errorf(report.Usage, "%s is protected by a %w", source, ErrPassphrase).
			WithHint("give its passphrase, or a key that has none")
	}
	return report.Errorf(report.Usage, "the %w does not open %s", ErrPassphrase, source).
		WithHint("check that the passphrase belongs to this key")
}

// IsPublicKey recognises the half of a key that users give by mistake.
func IsPublicKey(key []byte) bool {
	_, _, _, _, err := ssh.ParseAuthorizedKey(key)
	return err == nil || bytes.Contains(key, []byte("PUBLIC KEY"))
}

// NewKey makes an Ed25519 key, in OpenSSH's format.
func NewKey() ([]byte, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}
