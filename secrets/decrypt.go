package secrets

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"

	"filippo.io/age/armor"
	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	sopsage "github.com/getsops/sops/v3/age"
	sopspgp "github.com/getsops/sops/v3/pgp"
	"github.com/getsops/sops/v3/shamir"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ErrNoKey matches the error for a file that is not encrypted to the keyring.
var ErrNoKey = errors.New("no age key at hand opens the file")

// ciphertextMark is in every sops file, since the MAC is always encrypted.
const ciphertextMark = "ENC[AES256_GCM,"

// Envelope says who can open an encrypted file.
type Envelope struct {
	// Recipients are the age public keys.
	Recipients []string
	// OtherKeys is set if Recipients is not the whole story: the file is also
	// encrypted to PGP or a key service, or its key is split among key groups.
	OtherKeys bool
	// PGP are the fingerprints of the PGP recipients.
	PGP []string
	// KeyServices is set if there are other keys than age and PGP, or several key groups.
	KeyServices bool
}

// Inspect reads the envelope of a sops file, for which it needs no key. It
// returns false if data is not one. A sops file with damaged metadata gives
// true and an empty envelope, so that it is never taken for plaintext.
func Inspect(data []byte, format Format) (Envelope, bool) {
	text := textfile.Clean(data)
	if !bytes.Contains(text, []byte(ciphertextMark)) {
		return Envelope{}, false
	}
	if tree, err := load(format, text, format.store().LoadEncryptedFile); err == nil {
		return envelopeOf(tree.Metadata), true
	}
	if format == Binary {
		format = JSON
	}
	branches, err := format.loadPlain(data)
	return Envelope{}, err == nil && hasMetadata(branches[:min(1, len(branches))], format)
}

// hasMetadata reports whether a document uses the key under which sops keeps
// its metadata.
func hasMetadata(branches sops.TreeBranches, format Format) bool {
	return slices.ContainsFunc(branches, format.store().HasSopsTopLevelKey)
}

func envelopeOf(metadata sops.Metadata) Envelope {
	envelope := Envelope{KeyServices: len(metadata.KeyGroups) > 1}
	for _, master := range slices.Concat(metadata.KeyGroups...) {
		switch key := master.(type) {
		case *sopsage.MasterKey:
			envelope.Recipients = sets.Add(envelope.Recipients, key.Recipient)
		case *sopspgp.MasterKey:
			envelope.PGP = sets.Add(envelope.PGP, key.Fingerprint)
		default:
			envelope.KeyServices = true
		}
	}
	envelope.OtherKeys = envelope.KeyServices || len(envelope.PGP) > 0
	return envelope
}

// Decrypt opens a sops file and checks that it has not been changed since it
// was encrypted. It uses this keyring alone: no key from the environment, and no
// key service. If the keyring does not suffice, the error matches [ErrNoKey].
func (k Keyring) Decrypt(data []byte, format Format) ([]byte, error) {
	tree, err := k.openVerified(data, format)
	if err != nil {
		return nil, err
	}
	return emitPlain(tree, format)
}

// DecryptUnverified is [Keyring.Decrypt] without the check of the file's MAC.
// This is how Flux decrypts, after kustomize has changed the readable fields.
// Each encrypted value is still authenticated.
func (k Keyring) DecryptUnverified(data []byte, format Format) ([]byte, error) {
	tree, _, err := k.open(data, format)
	if err != nil {
		return nil, err
	}
	return emitPlain(tree, format)
}

// open returns the decrypted tree, and the MAC of what it now holds.
func (k Keyring) open(data []byte, format Format) (sops.Tree, string, error) {
	tree, err := format.loadEncrypted(data)
	if err != nil {
		return sops.Tree{}, "", err
	}
	if tree.Metadata.DataKey, err = k.dataKey(tree.Metadata); err != nil {
		return sops.Tree{}, "", err
	}
	mac, err := decryptValues(tree)
	if err != nil {
		return sops.Tree{}, "", damagedError("a value was changed, moved or added without sops")
	}
	return tree, mac, nil
}

func decryptValues(tree sops.Tree) (mac string, err error) {
	defer recoverAsError(&err)
	return tree.Decrypt(tree.Metadata.DataKey, aes.NewCipher())
}

func (k Keyring) openVerified(data []byte, format Format) (sops.Tree, error) {
	tree, mac, err := k.open(data, format)
	if err != nil {
		return sops.Tree{}, err
	}
	if recorded, err := recordedMAC(tree.Metadata); err != nil || recorded != mac {
		return sops.Tree{}, report.Errorf(report.Refused, "the encrypted file is damaged: %w", ErrMAC).
			WithHint("if the change was meant, accept it with `pilotlight secrets mend FILE`; if not, restore the file from git's history")
	}
	return tree, nil
}

func recordedMAC(metadata sops.Metadata) (mac any, err error) {
	defer recoverAsError(&err)
	return aes.NewCipher().Decrypt(metadata.MessageAuthenticationCode, metadata.DataKey, metadata.LastModified.Format(time.RFC3339))
}

func emitPlain(tree sops.Tree, format Format) (plain []byte, err error) {
	defer recoverAsError(&err)
	format.keepTextExact(tree.Branches)
	if plain, err = format.store().EmitPlainFile(tree.Branches); err != nil {
		return nil, report.Errorf(report.Usage, "the decrypted content is not a %s file", format).
			WithHint("give the file the extension that it had when it was encrypted")
	}
	return plain, nil
}

// dataKey recovers the key of the file's values. It bypasses sops's own look-up,
// which would try ambient keys and call key services.
func (k Keyring) dataKey(metadata sops.Metadata) ([]byte, error) {
	var shares [][]byte
	for _, group := range metadata.KeyGroups {
		if share, ok := k.openGroup(group); ok {
			shares = append(shares, share)
		}
	}
	if len(metadata.KeyGroups) == 1 && len(shares) == 1 {
		return shares[0], nil
	}
	if len(shares) >= metadata.ShamirThreshold {
		if dataKey, err := shamir.Combine(shares); err == nil {
			return dataKey, nil
		}
	}
	envelope := envelopeOf(metadata)
	if len(shares) == 0 && !k.Only(envelope.Recipients...).Empty() {
		return nil, damagedError("its data key does not decrypt")
	}
	return nil, k.wrongKeyError(envelope)
}

func (k Keyring) openGroup(group sops.KeyGroup) ([]byte, bool) {
	for _, master := range group {
		if key, ok := master.(*sopsage.MasterKey); ok {
			if share, err := ageDecrypt(armor.NewReader(strings.NewReader(key.EncryptedKey)), k.identities()...); err == nil {
				return share, true
			}
		}
	}
	for _, master := range group {
		if key, ok := master.(*sopspgp.MasterKey); ok {
			if share, err := k.pgp.decrypt(key.EncryptedKey); err == nil {
				return share, true
			}
		}
	}
	return nil, false
}

func (k Keyring) wrongKeyError(envelope Envelope) error {
	err := report.Errorf(report.Refused, "%w", ErrNoKey).WithHint("use the age key that the file was encrypted to")
	if len(envelope.Recipients) > 0 {
		err = err.WithDetails("encrypted to: " + listRecipients(envelope.Recipients))
	}
	if len(envelope.PGP) > 0 {
		err = err.WithDetails("and with PGP: " + strings.Join(envelope.PGP, ", "))
	}
	if envelope.KeyServices {
		err = err.WithDetails("it uses a key service or several key groups")
	}
	atHand := "at hand:      " + k.String()
	if sources := k.Sources(); len(sources) > 0 {
		atHand += " (" + strings.Join(sources, ", ") + ")"
	}
	return err.WithDetails(atHand)
}
