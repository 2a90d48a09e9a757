package secrets_test

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	sopsconfig "github.com/getsops/sops/v3/config"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

var withKeys = strings.NewReplacer("HOME", home.public, "BACKUP", backup.public).Replace

var manyRules = withKeys(`keys:
  - &home HOME
  - &common {age: *home, mac_only_encrypted: true}
creation_rules:
  - path_regex: ^comma/
    age: HOME, BACKUP,
    encrypted_regex: ^data$
    pgp: ""
  - path_regex: folded
    age: >-
      BACKUP,
      HOME
    unencrypted_suffix: _clear
  - {path_regex: list, age: [*home, BACKUP], kms: []}
  - {path_regex: merged, <<: *common}
  - path_regex: group
    age: BACKUP
    key_groups:
      - merge: [{age: [*home]}]
        age: [*home]
  - {path_regex: split, key_groups: [{age: [HOME]}, {age: [BACKUP]}]}
  - {path_regex: pgp, age: *home, pgp: ABCD}
  - age: BACKUP
`)

func TestRuleForAgreesWithSops(t *testing.T) {
	file := write(filepath.Join(t.TempDir(), secrets.ConfigFile), manyRules)
	for _, path := range []string{"comma/list", "a/comma/x", "a/folded/x", "list", "merged", "group", "split", "pgp"} {
		theirs := must(sopsconfig.LoadCreationRuleForFile(file, path, nil))
		want := secrets.Rule{
			OtherKeys: len(theirs.KeyGroups) > 1, KeyServices: len(theirs.KeyGroups) > 1, EncryptedRegex: theirs.EncryptedRegex,
			UnencryptedSuffix: theirs.UnencryptedSuffix, MACOnlyEncrypted: theirs.MACOnlyEncrypted,
		}
		for _, key := range slices.Concat(theirs.KeyGroups...) {
			if key.TypeToIdentifier() == "age" {
				want.Recipients = append(want.Recipients, key.ToString())
			} else {
				want.OtherKeys, want.PGP = true, append(want.PGP, secrets.PGPRecipient{Fingerprint: key.ToString()})
			}
		}
		for _, config := range []string{manyRules, "\ufeff" + crlf(manyRules)} {
			got, ok, err := secrets.RuleFor([]byte(config), "./"+path)
			if got.PathRegex = ""; err != nil || !ok || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %+v, %t, %v; want %+v", path, got, ok, err, want)
			}
		}
	}
}

func TestAddRule(t *testing.T) {
	const (
		path  = "clusters/home/a.sops.yaml"
		added = "  - path_regex: ^clusters/home/\n    encrypted_regex: ^data$\n    age: HOME,BACKUP\n"
		other = "creation_rules:\n  - path_regex:   '^other/'  # theirs\n    age: BACKUP\n"
		all   = "  # everything else\n  - age: BACKUP\n"
	)
	rule := secrets.Rule{PathRegex: "^clusters/home/", EncryptedRegex: "^data$", Recipients: []string{home.public, backup.public}}
	for _, tt := range []struct{ before, after string }{
		{"", "creation_rules:\n" + added},
		{"# rules\n", "# rules\ncreation_rules:\n" + added},
		{"---\nstores: {}\n", "---\nstores: {}\ncreation_rules:\n" + added},
		{"creation_rules: []\n", "creation_rules:\n" + added},
		{other + "\nstores: {}\n", other + added + "\nstores: {}\n"},
		{other + all, other + added + all},
		{"\ufeff" + crlf(other+all), "\ufeff" + crlf(other+added+all)},
		{other + all + added, other + added + all + added},
	} {
		got, want := []byte(withKeys(tt.before)), withKeys(tt.after)
		for range 2 {
			if got = must(secrets.AddRule(got, rule, path)); string(got) != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		}
		if picked, _, err := secrets.RuleFor(got, path); err != nil || !reflect.DeepEqual(picked, rule) {
			t.Errorf("sops would pick %+v, %v", picked, err)
		}
		if _, ok, err := secrets.RuleFor([]byte(tt.before), path); err != nil || ok != strings.Contains(tt.before, "everything") {
			t.Errorf("%q has a rule: %t, %v", tt.before, ok, err)
		}
	}
	if _, err := secrets.AddRule(nil, rule, "elsewhere"); err == nil {
		t.Error("added a rule that does not match its sample")
	}
}

func TestBadConfig(t *testing.T) {
	for config, want := range map[string]string{
		"\ncreation_rules: " + password:                  "not a valid sops configuration (line 2)",
		"creation_rules: [{age: {a: " + password + "}}]": "not a valid sops configuration",
		"creation_rules: [{path_regex: '*.yaml'}]":       "rule 1 of .sops.yaml has an invalid path_regex",
		"creation_rules: [{age: " + home.private + "}]":  "has a private key for a recipient",
	} {
		_, _, err := secrets.RuleFor([]byte(config), "a.yaml")
		wantError(t, err, report.Usage, want)
		_, err = secrets.AddRule([]byte(config), home.rule(), "a.yaml")
		wantError(t, err, report.Usage, want)
	}
}

func FuzzAddRule(f *testing.F) {
	for _, seed := range []string{"", "# c", manyRules, "creation_rules: [{path_regex: b}]", "creation_rules:\n-\n- {}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, config []byte) {
		rule := secrets.Rule{PathRegex: "^a$", Recipients: home.Recipients()}
		after, err := secrets.AddRule(config, rule, "a")
		if err != nil {
			return
		}
		if got, _, err := secrets.RuleFor(after, "a"); err != nil || !reflect.DeepEqual(got, rule) {
			t.Errorf("sops would pick %+v, %v, from %q", got, err, after)
		}
	})
}
