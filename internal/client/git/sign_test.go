package git

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	cryptossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// newOpenPGPKey returns a key's public half, and its private one under a
// passphrase, both binary and armored.
func newOpenPGPKey() (public, private, armored []byte) {
	config := &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}
	entity := must(openpgp.NewEntity("Test Author", "", "author@example.com", config))
	var publicOut, privateOut, armoredOut bytes.Buffer
	check(entity.Serialize(&publicOut))
	check(entity.EncryptPrivateKeys([]byte(passphrase), config))
	encoder := must(armor.Encode(&armoredOut, openpgp.PrivateKeyType, nil))
	check(entity.SerializePrivateWithoutSigning(io.MultiWriter(&privateOut, encoder), config))
	check(encoder.Close())
	return publicOut.Bytes(), privateOut.Bytes(), armoredOut.Bytes()
}

func TestGitVerifiesSignedCommits(t *testing.T) {
	t.Parallel()
	h, key := httpsHost(t), newSSHKey()
	public, private, armored := newOpenPGPKey()
	keyring := t.TempDir()
	run(t, string(public), "gpg", "--homedir", keyring, "--no-autostart", "--import")
	signers := writeFile(t, "allowed_signers", []byte(key.line("author@example.com")))

	r := h.clone(t)
	for name, file := range map[string][]byte{"binary": private, "armored": fromWindows(armored), "ssh": key.locked(t)} {
		c := change(write(name, "x"))
		c.Signer = must(NewSigner(file, "", passphrase))
		sha := mustPush(t, r, c)
		run(t, "", "env", "GNUPGHOME="+keyring, "git", "-C", h.Dir, "-c", "gpg.ssh.allowedSignersFile="+signers, "verify-commit", sha)
	}
}

func TestNewSignerRefuses(t *testing.T) {
	public, private, _ := newOpenPGPKey()
	other, _, _ := newOpenPGPKey()
	for _, tt := range []struct {
		key        []byte
		passphrase string
		kind       error
		words      string
	}{
		{private, "", ssh.ErrPassphrase, "protected by a passphrase"},
		{private, "wrong", ssh.ErrPassphrase, "does not open"},
		{public, "", nil, "is a public key"},
		{append(other, private...), passphrase, nil, "holds 2 keys"},
		{cryptossh.MarshalAuthorizedKey(newSSHKey().public), "", nil, "is a public key"},
		{[]byte("not a key"), "", nil, "not a private key"},
		{nil, "", nil, "not a private key"},
	} {
		_, err := NewSigner(tt.key, "", tt.passphrase)
		wantError(t, err, report.Usage, tt.kind, tt.words)
	}
}

func TestNewSignerChoosesByID(t *testing.T) {
	public, private, _ := newOpenPGPKey()
	_, other, _ := newOpenPGPKey()
	ring, wanted := append(other, private...), must(openpgp.ReadKeyRing(bytes.NewReader(public)))
	for _, id := range []string{wanted[0].PrimaryKey.KeyIdString(), fmt.Sprintf("0x%x", wanted[0].PrimaryKey.Fingerprint)} {
		signature := must(must(NewSigner(ring, id, passphrase)).Sign(strings.NewReader("commit")))
		must(openpgp.CheckArmoredDetachedSignature(wanted, strings.NewReader("commit"), bytes.NewReader(signature), nil))
	}
	_, err := NewSigner(ring, "0123456789ABCDEF", passphrase)
	wantError(t, err, report.Usage, nil, "names no key", wanted[0].PrimaryKey.KeyIdString())
}
