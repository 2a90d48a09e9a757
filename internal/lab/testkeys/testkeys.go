// Package testkeys makes the PGP and Sealed Secrets keys that a test's user has
// had from before, and what is encrypted to them.
package testkeys

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// PGP is a key as gpg exports it with --armor.
type PGP struct {
	Fingerprint     string
	Private, Public string
	Keys            secrets.PGPKeys
}

// NewPGP generates a key. A passphrase that is not empty protects it.
func NewPGP(t testing.TB, passphrase string) PGP {
	t.Helper()
	entity, err := openpgp.NewEntity("cluster", "", "cluster@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	check(t, err)
	if passphrase != "" {
		check(t, entity.EncryptPrivateKeys([]byte(passphrase), nil))
	}
	export := func(blockType string, write func(io.Writer) error) string {
		var text bytes.Buffer
		w, err := armor.Encode(&text, blockType, nil)
		check(t, err)
		check(t, write(w))
		check(t, w.Close())
		return text.String() + "\n"
	}
	key := PGP{Fingerprint: fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint), Public: export(openpgp.PublicKeyType, entity.Serialize)}
	key.Private = export(openpgp.PrivateKeyType, func(w io.Writer) error { return entity.SerializePrivateWithoutSigning(w, nil) })
	key.Keys = secrets.PGPKeysIn([]byte(key.Private))
	return key
}

// Encrypt gives a sops file of Secrets that the key opens, and so do the age recipients.
func (key PGP) Encrypt(t testing.TB, plain string, ageRecipients ...string) string {
	t.Helper()
	rule := secrets.Rule{Recipients: ageRecipients, PGP: []secrets.PGPRecipient{{Fingerprint: key.Fingerprint}}}
	encrypted, err := secrets.EncryptSecret([]byte(plain), key.Keys.Complete(rule))
	check(t, err)
	return string(encrypted)
}

// Sealing is a key of the Sealed Secrets controller.
type Sealing struct {
	// Private and Certificate are PEM, in base64.
	Private, Certificate string
	key                  *rsa.PrivateKey
}

// NewSealing generates a key.
func NewSealing(t testing.TB) Sealing {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Now(), NotAfter: time.Now().AddDate(1, 0, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	check(t, err)
	encode := func(blockType string, content []byte) string {
		return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: content}))
	}
	return Sealing{encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), encode("CERTIFICATE", certificate), key}
}

// SealingOf reads the tls.key that a controller has made. It can only seal.
func SealingOf(t testing.TB, private string) Sealing {
	t.Helper()
	block, _ := pem.Decode([]byte(private))
	if block == nil {
		t.Fatal("the key is not PEM")
		return Sealing{}
	}
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	check(t, err)
	return Sealing{key: key}
}

// Secret gives the YAML in which a controller keeps the key.
func (s Sealing) Secret(namespace, name string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  namespace: %s
  name: %s
  labels: {sealedsecrets.bitnami.com/sealed-secrets-key: active}
data: {tls.key: %s, tls.crt: %s}
`, namespace, name, s.Private, s.Certificate)
}

// Seal encrypts a value as kubeseal does. The strict scope is NAMESPACE/NAME.
func (s Sealing) Seal(t testing.TB, scope, value string) string {
	t.Helper()
	sessionKey := make([]byte, 32)
	_, _ = rand.Read(sessionKey) // It never fails.
	wrapped, err := rsa.EncryptOAEP(sha256.New(), rand.Reader, &s.key.PublicKey, sessionKey, []byte(scope))
	check(t, err)
	block, err := aes.NewCipher(sessionKey)
	check(t, err)
	gcm, err := cipher.NewGCM(block)
	check(t, err)
	sealed := append(binary.BigEndian.AppendUint16(nil, uint16(len(wrapped))), wrapped...)
	return base64.StdEncoding.EncodeToString(gcm.Seal(sealed, make([]byte, gcm.NonceSize()), []byte(value), nil))
}

// SealedSecret gives the YAML of one with a password, in the strict scope.
func (s Sealing) SealedSecret(t testing.TB, namespace, name string) string {
	t.Helper()
	return fmt.Sprintf("---\napiVersion: bitnami.com/v1alpha1\nkind: SealedSecret\nmetadata: {namespace: %s, name: %s}\nspec: {encryptedData: {password: %s}}\n",
		namespace, name, s.Seal(t, namespace+"/"+name, "sealed password"))
}
