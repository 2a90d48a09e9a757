package secrets_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestSavedFiles(t *testing.T) {
	const plain = "kind: Secret\nstringData:\n  menu: |\n    crème\n    brûlée\n"
	key, _ := secrets.Generate()
	rule := secrets.Rule{PathRegex: `^à moi/.*\.yaml$`, Recipients: key.Recipients()}
	config := "# Ours\ncreation_rules:\n  - path_regex: talos/.*\n    age: >-\n      " + key.String() + "\n"
	encrypted, err := secrets.Encrypt([]byte(plain), secrets.YAML, rule)
	if err != nil {
		t.Fatal(err)
	}

	for way, save := range saved.Ways {
		t.Run(way, func(t *testing.T) {
			if got, err := secrets.ParseKeyring("key.txt", []byte(save(string(key.Marshal())))); err != nil || !bytes.Equal(got.Marshal(), key.Marshal()) {
				t.Errorf("the key file gives %v, %v", got, err)
			}

			edited, err := secrets.AddRule([]byte(save(config)), rule, "à moi/a.yaml")
			rules, _ := secrets.Rules(edited)
			if want := []secrets.Rule{{PathRegex: "talos/.*", Recipients: key.Recipients()}, rule}; err != nil || !reflect.DeepEqual(rules, want) || !bytes.Contains(edited, []byte("# Ours")) {
				t.Errorf(".sops.yaml becomes %q, %v", edited, err)
			}

			file := []byte(save(string(encrypted)))
			if envelope, found := secrets.Inspect(file, secrets.YAML); !found || !slices.Equal(envelope.Recipients, key.Recipients()) {
				t.Errorf("the encrypted file has the recipients %v", envelope.Recipients)
			}
			if got, err := key.Decrypt(file, secrets.YAML); err != nil || string(got) != plain {
				t.Errorf("it decrypts to %q, %v", got, err)
			}
			other, _ := secrets.Generate()
			rotated, err := key.Reencrypt(file, secrets.YAML, other.Recipients())
			if got, _ := other.Decrypt(rotated, secrets.YAML); err != nil || string(got) != plain {
				t.Errorf("with another key it decrypts to %q, %v", got, err)
			}
		})
	}
}
