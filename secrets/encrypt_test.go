package secrets_test

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const secret = `apiVersion: v1
kind: Secret
metadata:
  name: db
  labels:
    password: readable
type: Opaque
stringData:
  # the owner's
  password: ` + password + "\n"

var samples = map[secrets.Format]string{
	secrets.YAML:   secret + "---\nsecond: true\n",
	secrets.JSON:   "{\n\t\"password\": \"" + password + "\"\n}\n",
	secrets.Dotenv: "# note\nPASSWORD=" + password + "\n",
	secrets.INI:    "[db]\npassword = " + password + "\n",
	secrets.Binary: "\xff\xfe\x00\r\n" + password,
}

func encrypt(format secrets.Format, rule secrets.Rule) string {
	return string(must(secrets.Encrypt([]byte(samples[format]), format, rule)))
}

func TestFormatOf(t *testing.T) {
	for path, want := range map[string]secrets.Format{
		"a/b.sops.yaml": secrets.YAML, "b.yml": secrets.YAML, "b.json": secrets.JSON, ".env": secrets.Dotenv,
		"b.ini": secrets.INI, "a.yaml/b": secrets.Binary, "b.YAML": secrets.Binary,
	} {
		if got := secrets.FormatOf(path); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestEveryFormat(t *testing.T) {
	quantum := newPostQuantumKey()
	isolate(t)
	t.Setenv("SOPS_AGE_KEY", home.private) // only a keyring may open a file
	for format, plain := range samples {
		t.Run(string(format), func(t *testing.T) {
			data := []byte(encrypt(format, secrets.Rule{Recipients: []string{home.public, quantum.public, " " + home.public}}))
			envelope, ok := secrets.Inspect(data, format)
			if want := (secrets.Envelope{Recipients: []string{home.public, quantum.public}}); !ok || !reflect.DeepEqual(envelope, want) {
				t.Errorf("got envelope %v, %t", envelope, ok)
			}
			if _, ok := secrets.Inspect([]byte(plain), format); ok || bytes.Contains(data, []byte(password)) {
				t.Errorf("plaintext and ciphertext are mixed up:\n%s", data)
			}
			for _, keys := range []secrets.Keyring{home.Keyring, backup.Merge(quantum.Keyring)} {
				if got, err := keys.Decrypt(data, format); err != nil || string(got) != plain {
					t.Errorf("got %q, %v; want %q", got, err, plain)
				}
			}
			for _, keys := range []secrets.Keyring{{}, backup.Keyring} {
				_, err := keys.Decrypt(data, format)
				if wantError(t, err, report.Refused, "encrypted to: "+home.public); !errors.Is(err, secrets.ErrNoKey) {
					t.Errorf("%v does not match ErrNoKey", err)
				}
			}
		})
	}
}

func TestPlaintextAsEditorsSaveIt(t *testing.T) {
	for _, format := range []secrets.Format{secrets.YAML, secrets.JSON, secrets.Dotenv, secrets.INI} {
		data := must(secrets.Encrypt([]byte("\ufeff"+crlf(samples[format])), format, home.rule()))
		if got, err := home.Decrypt(data, format); err != nil || string(got) != samples[format] {
			t.Errorf("%s: got %q, %v", format, got, err)
		}
	}
}

func TestRecordedVersionIsTheLinkedOne(t *testing.T) {
	version := regexp.MustCompile(`getsops/sops/v3 v(\S+)`).FindSubmatch(must(os.ReadFile("../go.mod")))[1]
	if data := encrypt(secrets.YAML, home.rule()); !strings.Contains(data, "\n  version: "+string(version)+"\n") {
		t.Errorf("want version %s in\n%s", version, data)
	}
}

func TestOnlyUnverifiedAcceptsChangedMetadata(t *testing.T) {
	data := must(secrets.EncryptSecret([]byte(secret), home.rule()))
	data = bytes.Replace(data, []byte("name: db"), []byte("name: prod-db"), 1)

	_, err := home.Decrypt(data, secrets.YAML)
	wantError(t, err, report.Refused, "MAC does not match")
	_, err = home.Reencrypt(data, secrets.YAML, backup.Recipients())
	wantError(t, err, report.Refused, "MAC does not match")
	if got, err := home.DecryptUnverified(data, secrets.YAML); err != nil || string(got) != strings.Replace(secret, "db", "prod-db", 1) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDamagedFiles(t *testing.T) {
	data := encrypt(secrets.YAML, home.rule())
	replace := func(from, to string) string { return strings.Replace(data, from, to, 1) }
	for _, tt := range []struct {
		data       string
		format     secrets.Format
		isSopsFile bool
		code       report.Code
		want       string
	}{
		{secret, secrets.YAML, false, report.Usage, "not a yaml file that sops encrypted"},
		{"docs: ENC[AES256_GCM,data:x]\n", secrets.YAML, false, report.Usage, "that sops encrypted"},
		{"added: " + password + "\n" + data, secrets.YAML, true, report.Refused, "without sops"},
		{replace("kind:", "moved:"), secrets.YAML, true, report.Refused, "without sops"},
		{replace("type:str", "type:bytes"), secrets.YAML, true, report.Refused, "without sops"},
		{replace("YWdl", "YWdm"), secrets.YAML, true, report.Refused, "data key does not decrypt"},
		{replace("lastmodified: \"", "lastmodified: \"x"), secrets.YAML, true, report.Refused, "metadata is invalid"},
		{data + "---\na: &x [*x]\n", secrets.YAML, false, report.Refused, "syntax"},
		{crlf(encrypt(secrets.Dotenv, home.rule())), secrets.Dotenv, true, report.Usage, "CRLF"},
		{"\ufeff" + encrypt(secrets.JSON, home.rule()), secrets.JSON, true, report.Usage, "byte order mark"},
		{encrypt(secrets.JSON, home.rule()), secrets.Binary, true, report.Usage, "not a binary file"},
	} {
		_, err := home.Decrypt([]byte(tt.data), tt.format)
		wantError(t, err, tt.code, tt.want)
		if _, ok := secrets.Inspect([]byte(tt.data), tt.format); ok != tt.isSopsFile || errors.Is(err, secrets.ErrNoKey) {
			t.Errorf("%v: Inspect says %t", err, ok)
		}
	}
}

func TestEncryptRefusals(t *testing.T) {
	to := home.Recipients()
	for _, tt := range []struct {
		plain string
		rule  secrets.Rule
		code  report.Code
		want  string
	}{
		{secret, secrets.Rule{}, report.Usage, "no age recipient"},
		{secret, secrets.Rule{Recipients: []string{home.public, home.private}}, report.Usage, "recipient 2 is a private key"},
		{secret, secrets.Rule{Recipients: []string{password}}, report.Usage, "recipient 1 is not a valid public key"},
		{secret, secrets.Rule{Recipients: to, OtherKeys: true}, report.Refused, "age and PGP recipients only"},
		{secret, secrets.Rule{Recipients: to, EncryptedRegex: "(data"}, report.Usage, "missing closing )"},
		{secret, secrets.Rule{Recipients: to, EncryptedRegex: "a", EncryptedSuffix: "b"}, report.Usage, "more than one way"},
		{"", home.rule(), report.Usage, "nothing to encrypt"},
		{password, home.rule(), report.Usage, "not yaml that sops can read (line 1)"},
		{"a: 1\nb: " + password + ": x", home.rule(), report.Usage, "(line 2)"},
		{"1: " + password, home.rule(), report.Usage, "a key or a value that sops cannot encrypt"},
		{encrypt(secrets.YAML, home.rule()), home.rule(), report.Usage, "already encrypted"},
	} {
		_, err := secrets.Encrypt([]byte(tt.plain), secrets.YAML, tt.rule)
		wantError(t, err, tt.code, tt.want)
	}
	_, err := secrets.EncryptSecret([]byte(secret+"---\nkind: HelmRelease\nspec: "+password), home.rule())
	wantError(t, err, report.Usage, "not a Kubernetes Secret")
}

func TestEncryptSecretKeepsOnlyARuleThatFluxCanApply(t *testing.T) {
	const fallback = "encrypted_regex: ^(data|stringData)$"
	for _, tt := range []struct {
		rule secrets.Rule
		want string
	}{
		{secrets.Rule{}, fallback},
		{secrets.Rule{EncryptedRegex: "^data$"}, fallback},
		{secrets.Rule{EncryptedRegex: "^stringData$"}, fallback},
		{secrets.Rule{EncryptedRegex: "data|stringData"}, fallback},              // also metadata
		{secrets.Rule{EncryptedRegex: "^(data|stringData|password)$"}, fallback}, // also a label
		{secrets.Rule{UnencryptedRegex: "^(apiVersion|kind|metadata|password)$"}, fallback},
		{secrets.Rule{EncryptedCommentRegex: "owner"}, fallback},
		{secrets.Rule{EncryptedSuffix: "_secret", MACOnlyEncrypted: true}, "mac_only_encrypted: true"},
		{secrets.Rule{EncryptedRegex: "^(data|stringData|token)$"}, "encrypted_regex: ^(data|stringData|token)$"},
		{secrets.Rule{UnencryptedRegex: "^(apiVersion|kind|metadata)$"}, "unencrypted_regex: ^(apiVersion|kind|metadata)$"},
	} {
		tt.rule.Recipients = home.Recipients()
		data := string(must(secrets.EncryptSecret([]byte(secret), tt.rule)))
		readable, _, _ := strings.Cut(secret, "type:")
		if !strings.Contains(data, "  "+tt.want+"\n") || !strings.HasPrefix(data, readable) || strings.Contains(data, password) {
			t.Errorf("%+v: want %s in\n%s", tt.rule, tt.want, data)
		}
		if got, err := home.Decrypt([]byte(data), secrets.YAML); err != nil || string(got) != secret {
			t.Errorf("%+v: got %q, %v", tt.rule, got, err)
		}
	}
}

func TestReencrypt(t *testing.T) {
	before := string(must(secrets.EncryptSecret([]byte(secret), home.rule())))
	after := string(must(home.Reencrypt([]byte(before), secrets.YAML, backup.Recipients())))
	if got, err := backup.Decrypt([]byte(after), secrets.YAML); err != nil || string(got) != secret || !strings.Contains(after, "name: db") {
		t.Errorf("got %q, %v from\n%s", got, err, after)
	}
	if _, err := home.Decrypt([]byte(after), secrets.YAML); !errors.Is(err, secrets.ErrNoKey) {
		t.Errorf("the old key: got %v", err)
	}

	// Whoever has the old key also has the old data key, from git's history.
	newValues, _, _ := strings.Cut(after, "sops:\n")
	_, err := home.DecryptUnverified([]byte(newValues+before[strings.Index(before, "sops:\n"):]), secrets.YAML)
	wantError(t, err, report.Refused, "a value was changed")
}

func TestEdit(t *testing.T) {
	before := must(secrets.EncryptSecret([]byte(secret), secrets.Rule{Recipients: []string{home.public, backup.public}}))
	appending := func(text string) ([]byte, error) {
		return home.Edit(before, secrets.YAML, func(plain []byte) ([]byte, error) { return append(plain, text...), nil })
	}
	if same, err := appending(""); err != nil || !bytes.Equal(same, before) {
		t.Errorf("no change gave %v,\n%s", err, same)
	}
	const added = "  token: " + password + "\n"
	after := must(appending(added))
	if got, err := backup.Decrypt(after, secrets.YAML); err != nil || string(got) != secret+added {
		t.Errorf("got %q, %v", got, err)
	}
	if !bytes.Contains(after, []byte("name: db")) || bytes.Contains(after, []byte(password)) {
		t.Errorf("other values are readable than before:\n%s", after)
	}
	_, err := appending("sops: {}\n")
	wantError(t, err, report.Usage, `top-level key "sops"`)
}

func TestAFileThatAlsoUsesAKeyService(t *testing.T) {
	data := []byte(strings.Replace(encrypt(secrets.YAML, home.rule()), "sops:\n",
		"sops:\n  gcp_kms:\n    - {resource_id: projects/p, enc: x, created_at: \"2024-01-01T00:00:00Z\"}\n", 1))
	if envelope, _ := secrets.Inspect(data, secrets.YAML); !envelope.OtherKeys || len(envelope.Recipients) != 1 {
		t.Errorf("got %+v", envelope)
	}
	if _, err := home.Decrypt(data, secrets.YAML); err != nil {
		t.Error(err)
	}
	_, err := home.Reencrypt(data, secrets.YAML, backup.Recipients())
	wantError(t, err, report.Refused, "the file uses a key service")
	_, err = home.Edit(data, secrets.YAML, func([]byte) ([]byte, error) { return []byte(secret), nil })
	wantError(t, err, report.Refused, "the file uses a key service")
}
