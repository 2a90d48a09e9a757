package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestReadableSopsFiles(t *testing.T) {
	const (
		login   = "apiVersion: v1\nkind: Secret\nmetadata: {name: login, namespace: default}\n"
		values  = login + "stringData: {password: hunter2, user: admin}\n"
		nothing = "error plaintext-secret: in the clear (password, user)"
	)
	for name, c := range map[string]struct {
		file, plain string
		rule        secrets.Rule
		want        string
	}{
		"the usual rule":        {plain: values, rule: secrets.Rule{EncryptedRegex: "^(data|stringData)$"}},
		"spaces":                {plain: values, rule: secrets.Rule{EncryptedRegex: "^(data | stringData)$"}, want: nothing},
		"only data":             {plain: values + "data: {pin: MTIz}\n", rule: secrets.Rule{EncryptedRegex: "^data$"}, want: nothing},
		"a suffix":              {plain: values, rule: secrets.Rule{EncryptedSuffix: "_secret"}, want: nothing},
		"an exception":          {plain: values, rule: secrets.Rule{UnencryptedRegex: "(?i)apiVersion|kind|data"}, want: nothing},
		"a comment":             {plain: values, rule: secrets.Rule{EncryptedCommentRegex: "sops:enc"}, want: nothing},
		"a second document":     {plain: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n---\n" + values, rule: secrets.Rule{EncryptedRegex: "^spec$"}, want: nothing},
		"one key by choice":     {plain: values, rule: secrets.Rule{EncryptedRegex: "^password$"}, want: "warning plaintext-secret: in the clear (user)"},
		"nothing that's secret": {plain: login + "stringData: {ca.crt: x, a: '', b: '${B}', c_unencrypted: x}\n", rule: secrets.Rule{EncryptedRegex: "^spec$"}},
		"a private PGP key":     {plain: login + "data: {sops.asc: UEdQIFBSSVZBVEUgS0VZIEJMT0NL}\n", rule: secrets.Rule{EncryptedRegex: "^spec$"}, want: "error plaintext-secret: (sops.asc)"},
		"an env file":           {file: "attic/a.env", plain: "PIN=hunter2\n", rule: secrets.Rule{EncryptedRegex: "^(data|stringData)$"}, want: "error plaintext-secret: (PIN)"},
		"values, in part":       {file: "attic/a.yaml", plain: "db: {password: hunter2, host: db}\n", rule: secrets.Rule{EncryptedRegex: "^password$"}},
		"a binary file":         {file: "attic/a.bin", plain: "hunter2", rule: secrets.Rule{EncryptedRegex: "^(data | stringData)$"}, want: "error plaintext-secret: (data)"},
	} {
		t.Run(name, func(t *testing.T) {
			opts := check.Options{UnreadSopsFiles: []string{c.file}}
			if c.file == "" {
				c.file, opts.UnreadSopsFiles = home+"/login.yaml", nil
			}
			c.rule.Recipients = clusterKey().Recipients()
			repository := installed().with(files{c.file: string(must(secrets.Encrypt([]byte(c.plain), secrets.FormatOf(c.file), c.rule)))})
			for _, withKey := range []bool{false, true} {
				findings := check.Run(repository.render(withKey), opts)
				if c.want == "" {
					expect(t, findings)
					continue
				}
				if expect(t, findings, c.want); strings.Contains(fmt.Sprint(findings), "hunter2") || len(findings) > 0 && findings[0].BlocksRoot {
					t.Errorf("a finding shows the value, or holds up a rebuild: %v", findings)
				}
			}
		})
	}
}

func TestRulesThatLeaveSecretsReadable(t *testing.T) {
	for selection, exposes := range map[string]bool{
		"encrypted_regex: ^(data | stringData)$": true, "encrypted_regex: ^(data|stringdata)$": true, "encrypted_regex: ^data$": true,
		"encrypted_regex: ^(spec$": true, "encrypted_suffix: data|stringData": true, "unencrypted_regex: kind|data": true,
		"encrypted_regex: ^(data|stringData)$": false, "encrypted_regex: ^(token|crt|key)$": false, "unencrypted_regex: ^(kind|metadata)$": false,
	} {
		t.Run(selection, func(t *testing.T) {
			config := files{"apps/.sops.yaml": "creation_rules:\n  - path_regex: talos\n  - " + selection + "\n"}
			var want []string
			if exposes {
				want = []string{"warning plaintext-secret: apps/.sops.yaml:1: under rule 2"}
			}
			expect(t, check.Run(installed().with(config).render(false), check.Options{}), want...)
		})
	}
}

func TestFilesThatDoNotFollowTheirRule(t *testing.T) {
	own, other := clusterKey().Recipients()[0], must(secrets.Generate()).Recipients()[0]
	for _, c := range []struct {
		file, rule, want []string
	}{
		{[]string{own, other}, []string{other, own}, nil},
		{[]string{own, other}, nil, nil},
		{[]string{own, other}, []string{own}, []string{"warning outdated-recipients: " + other + " opens this file"}},
		{[]string{own}, []string{own, other}, []string{"warning outdated-recipients: " + other + " does not open this file"}},
	} {
		secret := must(secrets.EncryptSecret([]byte(objectOf("v1 Secret default/a", "stringData: {a: b}")), secrets.Rule{Recipients: c.file}))
		opts := check.Options{HaveKey: true, Recipients: func(string) []string { return c.rule }}
		expect(t, check.Run(installed().with(files{home + "/a.yaml": string(secret)}).render(true), opts), c.want...)
	}
}
