package git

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

// The errors here never wrap a parser's, which may quote the key.

// parseSSHKey opens a private key that came from source, a flag or a phrase.
func parseSSHKey(source string, key []byte, passphrase string) (ssh.Signer, error) {
	key = textfile.Clean(key)
	signer, err := ssh.ParsePrivateKey(key)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if passphrase == "" {
			return nil, passphraseError(source, passphrase)
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(key, []byte(passphrase))
	}
	switch {
	case err == nil:
		return signer, nil
	case errors.Is(err, x509.IncorrectPasswordError):
		return nil, passphraseError(source, passphrase)
	case isPublicKey(key):
		return nil, report.Errorf(report.Usage, "%s is a public key, not a private one", source).
			WithHint("give the private half: for SSH, the file of the same name without .pub")
	}
	return nil, report.Errorf(report.Usage, "%s is not a private key that pilotlight can read", source).
		WithHint("give the whole file, from its BEGIN line to its END line; a key on a hardware token works only through ssh-agent")
}

func passphraseError(source, passphrase string) error {
	if passphrase == "" {
		return errorOf(ErrPassphrase, report.Usage, "%s is protected by a passphrase", source).
			WithHint("give its passphrase, or a key that has none")
	}
	return errorOf(ErrPassphrase, report.Usage, "the passphrase does not open %s", source).
		WithHint("check that the passphrase belongs to this key")
}

func needsPassphrase(key []byte) bool {
	_, err := parseSSHKey("", key, "")
	return errors.Is(err, ErrPassphrase)
}

func isPublicKey(key []byte) bool {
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

// PublicKey returns the public half of a's SSH key, or nil if it has none that opens.
func (a Auth) PublicKey() ssh.PublicKey {
	signer, err := parseSSHKey("", a.PrivateKey, a.Passphrase)
	if err != nil {
		return nil
	}
	return signer.PublicKey()
}

func checkCA(ca []byte) error {
	switch {
	case bytes.Contains(ca, []byte("PRIVATE KEY-----")):
		// The file is copied into the cluster whole.
		return report.Errorf(report.Usage, "--ca-file holds a private key").
			WithHint("give a file with only the authority's certificate")
	case len(ca) > 0 && !x509.NewCertPool().AppendCertsFromPEM(textfile.Clean(ca)):
		return report.Errorf(report.Usage, "--ca-file holds no PEM certificate").
			WithHint("give the authority's certificate as text, starting with -----BEGIN CERTIFICATE-----")
	}
	return nil
}
