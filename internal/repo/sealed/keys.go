package sealed

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// Keyring holds the private keys of a controller.
type Keyring []*rsa.PrivateKey

// Keys reads those of the Secrets that the controller could load: it takes a
// private key only together with its certificate.
func Keys(secrets ...*unstructured.Unstructured) (keys Keyring) {
	for _, secret := range secrets {
		data := nested.Bytes(secret)
		parsed, _ := keyutil.ParsePrivateKeyPEM(data[corev1.TLSPrivateKeyKey]) // What does not parse opens nothing.
		key, isRSA := parsed.(*rsa.PrivateKey)
		if _, err := cert.ParseCertsPEM(data[corev1.TLSCertKey]); err == nil && isRSA && IsKey(secret) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Opens reports whether the keys decrypt every value of a SealedSecret, under
// its name and in its namespace.
func (k Keyring) Opens(sealedSecret *unstructured.Unstructured) bool {
	values := nested.TextMap(sealedSecret, "spec", "encryptedData")
	if whole := nested.Text(sealedSecret, "spec", "data"); len(values) == 0 && whole != "" {
		values["data"] = whole // The oldest form seals the Secret as one value.
	}
	// Values are mostly sealed with one key, and each try takes a Pi a while.
	keys, label := slices.Clone(k), []byte(scopeOf(sealedSecret))
	for _, value := range values {
		ciphertext, _ := base64.StdEncoding.DecodeString(value) // What is not base64 does not decrypt.
		i := slices.IndexFunc(keys, func(key *rsa.PrivateKey) bool { return decrypts(key, ciphertext, label) })
		if i < 0 {
			return false
		}
		keys[0], keys[i] = keys[i], keys[0]
	}
	return true
}

// scopeOf gives the label that ties the ciphertext to its place.
func scopeOf(sealedSecret *unstructured.Unstructured) string {
	switch annotations := sealedSecret.GetAnnotations(); {
	case annotations[prefix+"cluster-wide"] == "true":
		return ""
	case annotations[prefix+"namespace-wide"] == "true":
		return sealedSecret.GetNamespace()
	}
	return sealedSecret.GetNamespace() + "/" + sealedSecret.GetName()
}

// decrypts tries a value: two bytes of length, a session key under RSA-OAEP, and
// the text under AES-GCM with that key and a nonce of zeros.
func decrypts(key *rsa.PrivateKey, value, label []byte) bool {
	if len(value) < 2 {
		return false
	}
	end := 2 + int(binary.BigEndian.Uint16(value))
	if len(value) < end {
		return false
	}
	sessionKey, err := rsa.DecryptOAEP(sha256.New(), nil, key, value[2:end], label)
	if err != nil {
		return false
	}
	block, err := aes.NewCipher(sessionKey)
	if err != nil {
		return false
	}
	gcm, err := cipher.NewGCM(block)
	if err == nil {
		_, err = gcm.Open(nil, make([]byte, gcm.NonceSize()), value[end:], nil)
	}
	return err == nil
}
