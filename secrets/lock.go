package secrets

import (
	"crypto/rand"
	"slices"

	"github.com/getsops/sops/v3"
	sopspgp "github.com/getsops/sops/v3/pgp"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// lock is a file's data key, and its encrypted copy for each recipient.
type lock struct {
	dataKey []byte
	group   sops.KeyGroup
}

// newLock makes a new data key.
func newLock(recipients []string, pgp []PGPRecipient) (lock, error) {
	l := lock{dataKey: make([]byte, 32)}
	_, _ = rand.Read(l.dataKey) // it never fails
	for _, recipient := range pgp {
		master := sopspgp.NewMasterKeyFromFingerprint(recipient.Fingerprint)
		var err error
		if master.EncryptedKey, err = recipient.encrypt(l.dataKey); err != nil {
			return lock{}, err
		}
		l.group = append(l.group, master)
	}
	return l.withAge(recipients)
}

func (l lock) withAge(recipients []string) (lock, error) {
	if len(recipients) == 0 && len(l.group) > 0 {
		return l, nil
	}
	group, err := parseRecipients(recipients)
	if err != nil {
		return lock{}, err
	}
	for _, key := range group {
		if err := key.Encrypt(l.dataKey); err != nil {
			return lock{}, report.Errorf(report.Usage, "cannot encrypt to %s: %w", listRecipients([]string{key.ToString()}), err).
				WithHint("if this recipient belongs to an age plugin, install the plugin")
		}
	}
	return lock{l.dataKey, slices.Concat(group, l.group)}, nil
}

// nextLock is for an opened file that is to have these age recipients, and keeps
// its PGP recipients. Without their public keys it keeps its data key, as it
// does under `sops edit`; but only if no recipient leaves, who knows that key.
func (k Keyring) nextLock(opened sops.Metadata, recipients []string) (lock, error) {
	envelope := envelopeOf(opened)
	if envelope.KeyServices {
		return lock{}, keyServicesError("the file")
	}
	next, err := newLock(recipients, k.pgp.Complete(Rule{PGP: pgpRecipients(envelope.PGP)}).PGP)
	leaves := func(recipient string) bool { return !slices.Contains(recipients, recipient) }
	if err == nil || len(envelope.PGP) == 0 || slices.ContainsFunc(envelope.Recipients, leaves) {
		return next, err
	}
	kept := lock{dataKey: opened.DataKey}
	for _, master := range opened.KeyGroups[0] {
		if _, isPGP := master.(*sopspgp.MasterKey); isPGP {
			kept.group = append(kept.group, master)
		}
	}
	return kept.withAge(recipients)
}

func pgpRecipients(fingerprints []string) (recipients []PGPRecipient) {
	for _, fingerprint := range fingerprints {
		recipients = append(recipients, PGPRecipient{Fingerprint: fingerprint})
	}
	return recipients
}

func keyServicesError(subject string) error {
	return report.Errorf(report.Refused, "%s uses a key service or several key groups, and pilotlight encrypts to age and PGP recipients only", subject).
		WithHint("encrypt this file with the sops program, or give it a rule in %s that has only such recipients", ConfigFile)
}
