package secrets_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/testkeys"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func withPGP(text string) secrets.Keyring {
	return secrets.Keyring{}.WithPGP(secrets.PGPKeysIn([]byte(text)))
}

func TestParsePGP(t *testing.T) {
	key, other, locked := testkeys.NewPGP(t, ""), testkeys.NewPGP(t, ""), testkeys.NewPGP(t, "open sesame")
	for name, text := range map[string]string{
		"clean":                 key.Private,
		"saved on Windows":      "\ufeff" + crlf(key.Private),
		"with a title":          "The cluster's key\n\n" + key.Private + "\n\n",
		"after its public half": key.Public + other.Public + key.Private,
		"beside a locked one":   locked.Private + key.Private,
	} {
		keys, err := secrets.ParsePGP("key.asc", []byte(text))
		if got := keys.Private().Fingerprints(); err != nil || !slices.Equal(got, []string{key.Fingerprint}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	for text, cause := range map[string]string{
		key.Public:                       "only the public half",
		locked.Private:                   "protected by a passphrase",
		key.Private[:len(key.Private)/2]: "no armored PGP key",
		home.private:                     "no armored PGP key",
	} {
		_, err := secrets.ParsePGP("key.asc", []byte(text))
		wantError(t, err, report.Usage, cause)
	}
}

func TestPGPKeysAreNamedAsGPGNamesThem(t *testing.T) {
	key := testkeys.NewPGP(t, "")
	id := key.Fingerprint[24:]
	for name, want := range map[string]bool{
		key.Fingerprint: true, strings.ToLower(key.Fingerprint) + "!": true, "0x" + id: true, id[:8] + " " + id[8:]: true, "Cluster@example.com": true,
		"": false, id[12:]: false, key.Fingerprint[:16]: false,
	} {
		if got := !key.Keys.Only(name).Empty(); got != want {
			t.Errorf("%q names the key: %t, want %t", name, got, want)
		}
	}
	if printed := fmt.Sprintf("%v %#v", key.Keys, key.Keys); len(printed) > 200 {
		t.Errorf("printing a key shows its inside: %d bytes", len(printed))
	}
}

func TestPGPOpensEveryFormat(t *testing.T) {
	key := testkeys.NewPGP(t, "")
	rule := withPGP(key.Public).PGP().Complete(secrets.Rule{PGP: []secrets.PGPRecipient{{Fingerprint: key.Fingerprint}}})
	for format, plain := range samples {
		data := must(secrets.Encrypt([]byte(plain), format, rule))
		wantSameContent(t, format, must(withPGP(string(must(key.Keys.Marshal()))).Decrypt(data, format)), []byte(plain))
		for _, wrong := range []string{key.Public, testkeys.NewPGP(t, "").Private} {
			if _, err := withPGP(wrong).Decrypt(data, format); !errors.Is(err, secrets.ErrNoKey) {
				t.Errorf("%s, with another key: got %v", format, err)
			}
		}
	}
}

func TestAFileKeepsItsPGPRecipients(t *testing.T) {
	key := testkeys.NewPGP(t, "")
	before := key.Encrypt(t, secret, home.public)
	// The old file's copies of the data key open the new values only if that key has stayed.
	sharesDataKey := func(after []byte) bool {
		values, _, _ := strings.Cut(string(after), "\nsops:")
		_, metadata, _ := strings.Cut(before, "\nsops:")
		_, err := home.DecryptUnverified([]byte(values+"\nsops:"+metadata), secrets.YAML)
		return err == nil
	}
	both := []string{home.public, backup.public}
	for name, c := range map[string]struct {
		keys         secrets.Keyring
		to           []string
		keepsDataKey bool
	}{
		"another age key, with the public key":  {home.Merge(withPGP(key.Public)), backup.Recipients(), false},
		"another age key, by the PGP key alone": {withPGP(key.Private), backup.Recipients(), false},
		"one more age key, with no PGP key":     {home.Keyring, both, true},
	} {
		after := must(c.keys.Reencrypt([]byte(before), secrets.YAML, c.to))
		for _, opener := range []secrets.Keyring{backup.Keyring, withPGP(key.Private)} {
			wantSameContent(t, secrets.YAML, must(opener.Decrypt(after, secrets.YAML)), []byte(secret))
		}
		if got := sharesDataKey(after); got != c.keepsDataKey {
			t.Errorf("%s: the data key has stayed: %t", name, got)
		}
	}

	_, err := home.Reencrypt([]byte(before), secrets.YAML, backup.Recipients())
	wantError(t, err, report.Refused, "that of "+key.Fingerprint+" is not in the repository")
	_, err = secrets.Encrypt([]byte(secret), secrets.YAML, secrets.Rule{Recipients: both, PGP: []secrets.PGPRecipient{{Fingerprint: key.Fingerprint}}})
	if !errors.Is(err, secrets.ErrNoPublicKey) {
		t.Errorf("a new file with no public key: got %v", err)
	}
}
