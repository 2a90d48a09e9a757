package secrets_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"
	sopsage "github.com/getsops/sops/v3/age"
	"golang.org/x/text/encoding/unicode"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	// password stands for any secret: no error may contain it.
	password       = "hunter2"
	pluginIdentity = "AGE-PLUGIN-YUBIKEY-1" + password
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type testKey struct {
	secrets.Keyring
	private, public string
}

func newKey() testKey {
	id := must(age.GenerateX25519Identity())
	return testKey{must(secrets.ParseKeyring("key.txt", []byte(id.String()))), id.String(), id.Recipient().String()}
}

func newPostQuantumKey() testKey {
	id := must(age.GenerateHybridIdentity())
	return testKey{must(secrets.ParseKeyring("key.txt", []byte(id.String()))), id.String(), id.Recipient().String()}
}

func (k testKey) rule() secrets.Rule { return secrets.Rule{Recipients: []string{k.public}} }

var home, backup = newKey(), newKey()

// wantError checks an error's exit status and words, and that it offers a next
// step and shows no secret.
func wantError(t *testing.T, err error, code report.Code, words string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want %q", words)
		return
	}
	problem := report.Split(err)[0]
	shown := fmt.Sprintln(err, problem.Details, problem.Hint)
	if problem.Code != code || !strings.Contains(shown, words) || problem.Hint == "" {
		t.Errorf("got exit %d, %q; want exit %d, %q and a hint", problem.Code, shown, code, words)
	}
	for _, secret := range []string{password, home.private[20:40], backup.private[20:40]} {
		if strings.Contains(strings.ToLower(shown), strings.ToLower(secret)) {
			t.Errorf("the error shows a secret: %s", shown)
		}
	}
}

func wantRecipients(t *testing.T, keys secrets.Keyring, err error, want ...string) {
	t.Helper()
	if err != nil || !slices.Equal(keys.Recipients(), want) {
		t.Errorf("got %v, %v; want %v", keys, err, want)
	}
}

func ageEncrypt(text string, to age.Recipient) string {
	var file strings.Builder
	w := must(age.Encrypt(&file, to))
	must(io.WriteString(w, text))
	must(0, w.Close())
	return file.String()
}

func protect(text string) string {
	recipient := must(age.NewScryptRecipient(password))
	recipient.SetWorkFactor(2)
	return ageEncrypt(text, recipient)
}

func armored(binary string) string {
	var file strings.Builder
	w := armor.NewWriter(&file)
	must(io.WriteString(w, binary))
	must(0, w.Close())
	return file.String()
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	quantum := newPostQuantumKey()
	clean := "# created: today\n" + home.private + "\n\n" + quantum.private + "\n"
	for name, file := range map[string]string{
		"clean":        clean,
		"CRLF and BOM": "\ufeff" + crlf(clean),
		"UTF-16":       must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(clean))),
		"stray spaces": " \t" + home.private + "  # home\n  # next\n" + quantum.private + "\u00a0",
		"on one line":  home.private + " " + quantum.private,
		"a key twice":  clean + home.private,
	} {
		t.Run(name, func(t *testing.T) {
			keys, err := secrets.ParseKeyring("key.txt", []byte(file))
			wantRecipients(t, keys, err, home.public, quantum.public)

			want := fmt.Sprintf("# public key: %s\n%s\n# public key: %s\n%s\n", home.public, home.private, quantum.public, quantum.private)
			var imported sopsage.ParsedIdentities // as kustomize-controller does
			if err := imported.Import(string(keys.Marshal())); err != nil || len(imported) != 2 || string(keys.Marshal()) != want {
				t.Errorf("imported %d identities, %v, from %s", len(imported), err, keys.Marshal())
			}
		})
	}
}

func TestBadKeyFiles(t *testing.T) {
	for _, tt := range []struct{ file, want string }{
		{" \r\n", "key.txt is empty"},
		{"# " + password, "only comments"},
		{"# public key: " + home.public, "only a public key"},
		{"# public key: " + home.public + " " + home.private, "inside a # comment"},
		{"\n" + home.public, "key.txt: line 2 is a public key"},
		{home.private + "\n" + pluginIdentity, "line 2 is an age plugin identity"},
		{"-----BEGIN OPENSSH PRIVATE KEY-----\n" + password, "line 1 is an SSH key"},
		{"ssh-ed25519 " + password, "line 1 is an SSH key"},
		{home.private[:60], "line 1 is a damaged age key"},
		{strings.ToLower(home.private), "line 1 is a damaged age key"},
		{"SOPS_AGE_KEY='" + home.private + "'", "line 1 has other text beside"},
		{"My key " + password + "\n" + home.private, "line 1 is neither"},
		{ageEncrypt(home.private, must(age.ParseX25519Recipient(backup.public))), "encrypted to another age key"},
		{protect(home.private)[:40], "damaged or cut short"},
		{strings.Repeat("#", 1<<20+1), "over 1 MiB"},
	} {
		_, err := secrets.ParseKeyring("key.txt", []byte(tt.file))
		wantError(t, err, report.Usage, tt.want)
		if errors.Is(err, secrets.ErrPassphrase) {
			t.Errorf("%v: no passphrase would help", err)
		}
	}
}

func TestPassphrase(t *testing.T) {
	binary := protect(home.private)
	for _, file := range []string{binary, armored(binary), "\ufeff\r\n" + crlf(armored(binary))} {
		_, missing := secrets.ParseKeyring("key.age", []byte(file))
		_, wrong := secrets.UnlockKeyring("key.age", []byte(file), password+"!")
		_, empty := secrets.UnlockKeyring("key.age", []byte(file), "")
		for _, err := range []error{missing, wrong, empty} {
			if wantError(t, err, report.Usage, "key.age is protected"); !errors.Is(err, secrets.ErrPassphrase) {
				t.Errorf("%v does not match ErrPassphrase", err)
			}
		}
		keys, err := secrets.UnlockKeyring("key.age", []byte(file), password)
		wantRecipients(t, keys, err, home.public)
	}
	_, err := secrets.UnlockKeyring("key.age", []byte(binary[:len(binary)-1]), password)
	wantError(t, err, report.Usage, "damaged or cut short")
}

func TestMergeAndOnly(t *testing.T) {
	fresh := must(secrets.Generate())
	all := backup.Merge(fresh).Merge(home.Keyring).Merge(backup.Keyring)
	wantRecipients(t, all, nil, backup.public, fresh.Recipients()[0], home.public)
	wantRecipients(t, all.Only(home.public, "age1other", backup.public), nil, backup.public, home.public)
	if !all.Only().Empty() || all.Empty() || !slices.Equal(all.Sources(), []string{"key.txt"}) {
		t.Errorf("Only() = %v, Sources() = %q", all.Only(), all.Sources())
	}
}

func TestPrintingShowsNoKey(t *testing.T) {
	// In an unexported field, fmt ignores the String method.
	type options struct{ keys secrets.Keyring }
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x"} {
		for _, value := range []any{home.Keyring, &home.Keyring, options{home.Keyring}, &options{home.Keyring}} {
			text := fmt.Sprintf(verb, value)
			if strings.Contains(text, "SECRET") || strings.Contains(text, "Identity") || strings.Contains(text, "uint8") {
				t.Errorf("%s shows the identity: %s", verb, text)
			}
		}
	}
	if got := fmt.Sprint(home.Keyring); got != home.public {
		t.Errorf("got %s, want the public key", got)
	}
}

func TestFingerprint(t *testing.T) {
	if got := secrets.Fingerprint([]byte("abc")); got != "sha256:ba7816bf" {
		t.Errorf("got %s", got)
	}
}

func FuzzParseKeyring(f *testing.F) {
	for _, seed := range []string{home.private, crlf(string(home.Marshal())), home.public, pluginIdentity, armored(protect("x"))} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := secrets.ParseKeyring("key.txt", data)
		if err != nil {
			wantError(t, err, report.Usage, "key.txt")
		} else if again, err := secrets.ParseKeyring("key.txt", keys.Marshal()); err != nil || !bytes.Equal(again.Marshal(), keys.Marshal()) {
			t.Errorf("%v came back as %v, %v", keys, again, err)
		}
	})
}
