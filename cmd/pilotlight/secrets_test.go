package main

import (
	"os"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/ui"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestValueFromStandardInput(t *testing.T) {
	for input, want := range map[string]string{
		"a\n": "a", "a\r\n": "a", " a ": " a ", "a\nb\n": "a\nb\n", "a\n\n": "a\n\n", "\xff\n": "\xff\n", "\x00\n": "\x00\n",
		"\ufeffa\r\n": "a", "\ufeffa": "a", "\ufeffa\nb\n": "\ufeffa\nb\n",
	} {
		a := newApp(t.Context(), ui.Options{Stdin: strings.NewReader(input)})
		a.ui = ui.New(a.streams)
		if got, err := a.readValue(t.Context(), "key"); err != nil || string(got) != want {
			t.Errorf("%q gives %q, %v; want %q", input, got, err, want)
		}
	}
}

func TestSecretsWithoutACluster(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SOPS_") || strings.HasPrefix(name, "PILOTLIGHT_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("KUBECONFIG", "missing")
	key, _ := secrets.Generate()
	other, _ := secrets.Generate()
	private := strings.Fields(string(key.Marshal()))[4]
	encrypted, err := secrets.Encrypt([]byte("PIN=hunter2\n"), secrets.Dotenv, secrets.Rule{Recipients: key.Recipients()})
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{
		"pin.env": encrypted, "key": key.Marshal(), "two": key.Merge(other).Marshal(), "public": []byte(key.String()), "bad.env": []byte("a=1\nhunter2\n"),
	} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}

	for _, c := range []struct {
		args, stdin string
		code        int
		want        string
	}{
		{"list", "", 0, "pin.env  no     " + key.String()},
		{"list --age-key-file key -o json", "", 0, `"opens": true`},
		{"list --age-key-file public -o json", "", 2, `"files": []`},
		{"lsit", "", 2, "unknown command"},
		{"set vpn/auth key=hunter2", "", 2, "never given on the command line"},
		{"set vpn/auth key hunter2", "", 2, "wrong number of arguments"},
		{"set auth key", "hunter2", 2, "NAMESPACE/NAME"},
		{"set vpn/auth a/b", "hunter2", 2, "only letters"},
		{"set vpn/auth key -o json", "\n", 2, `"changes": []`},
		{"set vpn/auth key --type tls", "hunter2", 2, "give kubernetes.io/tls"},
		{"set vpn/auth", "hunter2", 2, "no value to set"},
		{"set vpn/auth key --age-key-file -", private, 2, "has read standard input"},
		{"set vpn/auth --from-env-file bad.env", "", 2, "bad.env: line 2"},
		{"set vpn/auth --from-file key --from-file key=two", "", 2, "a key of its own"},
		{"rotate -o json", "", 2, `"leftBehind": []`},
		{"rotate --new-age-key-file two", "", 2, "holds 2 keys"},
		{"rotate --new-age-key-file public", "", 2, "public key"},
		{"rotate --new-age-key-file " + private, "", 2, "a key instead of a file's name"},
		{"rotate --new-age-key-file " + key.String(), "", 2, "a key instead of a file's name"},
		{"rotate --remove-recipient " + private, "", 2, "--remove-recipient: age recipient 1 is a private key"},
		{"rotate --new-age-key-file key --remove-recipient " + key.String(), "", 2, "names the new key"},
		{"export-key -", "", 2, "never printed"},
	} {
		var output strings.Builder
		code := run(t.Context(), strings.Fields("secrets "+c.args), strings.NewReader(c.stdin), &output, &output)
		if text := output.String(); code != c.code || !strings.Contains(text, c.want) || strings.Contains(text, "hunter2") || strings.Contains(text, private) {
			t.Errorf("%s: want exit %d with %q and no secret, got %d:\n%s", c.args, c.code, c.want, code, text)
		}
	}
}
