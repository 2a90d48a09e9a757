package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// asTheShellReads gives the arguments of the command in a piece of advice.
func asTheShellReads(t *testing.T, advice string) []string {
	t.Helper()
	out, err := exec.Command("sh", "-c", "pilotlight() { printf '%s\\n' \"$@\"; }\n"+strings.Split(advice, "\n\n")[1]).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
}

func TestRecoveryAdvice(t *testing.T) {
	isolate(t)
	here, _ := os.Getwd()
	key, _ := secrets.Generate()
	const odd = `Zoë's "$HOME" \\ *; ~ & ` + "`id`!"
	writeFile(t, odd, "token")
	writeFile(t, "key.txt", "")
	writeFile(t, "config.yaml", "username: pi\ntimeout: 1h\n")
	found := bootstrap.Recovery{AgeRecipients: key.Recipients(), AgeKeyFile: "/keys/found.txt"}
	named := bootstrap.UpOptions{Keys: bootstrap.KeyOptions{Key: key}}

	for name, c := range map[string]struct {
		args, want   []string
		opts         bootstrap.UpOptions
		recovery     bootstrap.Recovery
		says, silent string
	}{
		"no key": {silent: "age key"},
		"access stays, and what git knows goes": {
			args:     []string{"--config=config.yaml", "--token-file", odd, "--deploy-key", "--context=my pi", "--update", "--version=2.9.5", "--create-repository"},
			want:     []string{"--token-file", here + "/" + odd, "--username", "pi", "--deploy-key", "--age-key-file", "/keys/found.txt", "--context", "my pi"},
			recovery: found, says: "The age key /keys/found.txt", silent: "SD card",
		},
		"a named key": {
			args: []string{"--age-key-file=key.txt"}, opts: named, recovery: bootstrap.Recovery{AgeRecipients: key.Recipients(), OnNode: true},
			want: []string{"--age-key-file", here + "/key.txt"}, says: "must leave this SD card",
		},
		"secrets from pipes": {
			args: []string{"--age-key-file=-", "--token-file=/dev/stdin", "--context=pi"}, opts: named, recovery: bootstrap.Recovery{AgeRecipients: key.Recipients()},
			want: []string{"--age-key-file", "age-key.txt", "--context", "pi"}, says: "pilotlight secrets export-key age-key.txt --context pi",
		},
		"keys that git lacks": {
			args: []string{"--seed=key.txt", "--seed", odd, "--sops-pgp-key-file=-"}, says: here + "/key.txt, ",
			want: []string{"--sops-pgp-key-file", "SOPS-PGP-KEY-FILE", "--seed", here + "/key.txt", "--seed", here + "/" + odd},
		},
		"what was not committed": {
			args: []string{"--no-commit", "--components-extra=a,b"}, opts: bootstrap.UpOptions{NoCommit: true},
			want: []string{"--no-commit", "--components-extra", "a,b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, flags := settle(t, append([]string{"up"}, c.args...)...)
			c.recovery.URL, c.recovery.Branch, c.recovery.Path = "ssh://git@[::1]:2222/~home/fleet", "main", "clusters/à moi"
			advice := recoveryAdvice(flags, c.opts, c.recovery)
			want := append([]string{"up", "--url", c.recovery.URL, "--branch", "main", "--path", c.recovery.Path}, c.want...)
			if got := asTheShellReads(t, advice); !slices.Equal(got, want) {
				t.Errorf("got  %q\nwant %q", got, want)
			}
			if !strings.Contains(advice, c.says) || c.silent != "" && strings.Contains(advice, c.silent) {
				t.Errorf("want %q and no %q in:%s", c.says, c.silent, advice)
			}
		})
	}
}

func TestQuotesForPowerShell(t *testing.T) {
	if got, want := quote("windows", `C:\Zoë's $keys\key.txt`), `'C:\Zoë''s $keys\key.txt'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
