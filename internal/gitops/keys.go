package gitops

import (
	"bytes"
	"crypto/x509"
	"errors"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// The errors here never wrap a parser's, which may quote the key.

// cleanText undoes what an editor on Windows does to a text file.
func cleanText(text []byte) []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
}

// parseSSHKey opens a private key that came from source, a flag or a phrase.
func parseSSHKey(source string, key []byte, passphrase string) (ssh.Signer, error) {
	key = cleanText(key)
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

func checkCA(ca []byte) error {
	switch {
	case bytes.Contains(ca, []byte("PRIVATE KEY-----")):
		// The file is copied into the cluster whole.
		return report.Errorf(report.Usage, "--ca-file holds a private key").
			WithHint("give a file with only the authority's certificate")
	case len(ca) > 0 && !x509.NewCertPool().AppendCertsFromPEM(cleanText(ca)):
		return report.Errorf(report.Usage, "--ca-file holds no PEM certificate").
			WithHint("give the authority's certificate as text, starting with -----BEGIN CERTIFICATE-----")
	}
	return nil
}
