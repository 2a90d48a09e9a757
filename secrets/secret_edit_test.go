package secrets_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

// TestEditSecretHidesAllThatWasHidden marks with "private" whatever a layout
// might encrypt, and sets every key to every kind of value under every selection.
func TestEditSecretHidesAllThatWasHidden(t *testing.T) {
	const head = "# private top\napiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n  annotations:\n    password: private-note\n"
	layouts := []string{
		"stringData:\n  # private above\n  password: private-old # private beside\n  # private below\n",
		"stringData:\n  # private above\n  password: private-old\n  # private between\n  user: private-user\ntype: Opaque\n",
		"data:\n  # private above\n  password: cHJpdmF0ZS1vbGQ=\n",
		"stringData:\n  password: private-old\n---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: second\nstringData:\n  # private second\n  user: private-user\n",
	}
	rules := []secrets.Rule{
		{EncryptedRegex: "^(data|stringData)$"}, {EncryptedRegex: "^stringData$"}, {EncryptedRegex: "^data$"}, {EncryptedRegex: "^password$"},
		{EncryptedRegex: "^(data | stringData)$"}, {EncryptedSuffix: "word"}, {UnencryptedRegex: "^(apiVersion|kind|metadata)$"},
		{UnencryptedRegex: "^(apiVersion|kind|name|user)$", MACOnlyEncrypted: true}, {UnencryptedSuffix: "_unencrypted"}, {EncryptedCommentRegex: "above"},
	}
	keys, err := secrets.Generate()
	if err != nil {
		t.Fatal(err)
	}
	for _, layout := range layouts {
		for _, rule := range rules {
			rule.Recipients = keys.Recipients()
			before, err := secrets.Encrypt([]byte(head+layout), secrets.YAML, rule)
			if err != nil {
				t.Fatal(err)
			}
			for key, value := range map[string]string{"password": "pa$$word-new", "kind": "word-new", "pin_unencrypted": "word-new"} {
				after, err := keys.EditSecret(before, secrets.YAML, secrets.SecretEdit{Name: "s", Values: map[string][]byte{key: []byte(value)}})
				if err != nil {
					t.Fatal(err)
				}
				plain, err := keys.Decrypt(after, secrets.YAML)
				encoded := base64.StdEncoding.EncodeToString([]byte(value))
				if err != nil || !strings.Contains(string(plain), key+": "+value) && !strings.Contains(string(plain), key+": "+encoded) {
					t.Fatalf("%+v: %s is not set in %s, %v", rule, key, plain, err)
				}
				for _, text := range []string{"private top", "private above", "private beside", "private below", "private between", "private second", "private-note", "private-user"} {
					if strings.Contains(head+layout, text) && !strings.Contains(string(plain), text) {
						t.Errorf("%+v: setting %s loses %q:\n%s", rule, key, text, plain)
					}
					if strings.Contains(string(after), text) && !strings.Contains(string(before), text) {
						t.Errorf("%+v: setting %s shows %q:\n%s", rule, key, text, after)
					}
				}
				if slices.ContainsFunc([]string{value, encoded, "private-old", "private-user", "cHJpdmF0ZS1vbGQ="}, func(text string) bool { return strings.Contains(string(after), text) }) {
					t.Errorf("%+v: setting %s leaves a value readable:\n%s", rule, key, after)
				}
			}
		}
	}
}

func TestEditSecretWithTheSameValue(t *testing.T) {
	const plain = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {password: same}\n"
	keys, _ := secrets.Generate()
	for regex, wantChange := range map[string]bool{"^stringData$": false, "^(data | stringData)$": true} {
		before, err := secrets.Encrypt([]byte(plain), secrets.YAML, secrets.Rule{Recipients: keys.Recipients(), EncryptedRegex: regex})
		if err != nil {
			t.Fatal(err)
		}
		after, err := keys.EditSecret(before, secrets.YAML, secrets.SecretEdit{Name: "s", Values: map[string][]byte{"password": []byte("same")}})
		if err != nil || slices.Equal(before, after) == wantChange || strings.Contains(string(after), "password: same") {
			t.Errorf("%s gives %v and:\n%s", regex, err, after)
		}
	}
}
