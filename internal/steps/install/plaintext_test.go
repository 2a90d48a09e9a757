package install

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestHelmValuesThatMustNotBeCommitted(t *testing.T) {
	for values, want := range map[string]string{
		`web: {config: {authentication: {oauth2: {clientSecret: abc}}}}`:                         "clientSecret",
		`marketplace: {license: abc}`:                                                            "license",
		`extraEnvs: [{name: GITHUB_TOKEN, value: abc}]`:                                          "GITHUB_TOKEN",
		`extraEnvs: [{name: GITHUB_TOKEN, valueFrom: {}}]`:                                       "",
		`{web: {configSecretName: web}, marketplace: {license: ""}}`:                             "",
		`extraEnvs: [{name: HTTPS_PROXY, value: "http://me:abc@proxy"}]`:                         "the password in a URL",
		`hook: "https://example.com/notify?access_token=abc"`:                                    "the password in a URL",
		`extraArgs: [--github-token=abc]`:                                                        "the password in an argument",
		`extraArgs: [--token-cache-max-size=9, --github-token=$(TOKEN), --sops-age-secret=keys]`: "",
		`note: "-----BEGIN OPENSSH PRIVATE KEY-----"`:                                            "a private key",
		`extraEnvs: [{name: AUTH, value: Bearer 0123456789abcdefgh}]`:                            "a token",
		`tolerations: [{key: pi, operator: Exists}]`:                                             "",
	} {
		var parsed map[string]any
		if err := yaml.Unmarshal([]byte(values), &parsed); err != nil {
			t.Fatal(err)
		}
		if got, _ := secretLooking(parsed); got != want {
			t.Errorf("%s: found %q, want %q", values, got, want)
		}
	}
}
