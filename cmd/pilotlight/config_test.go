package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// isolate gives a test an empty folder and home, and none of the user's settings.
func isolate(t *testing.T) (home string) {
	t.Chdir(t.TempDir())
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "SOPS_") || strings.HasPrefix(name, "PILOTLIGHT_") || slices.Contains([]string{"NB_API_KEY", "SUDO_USER", "XDG_CONFIG_HOME"}, name) {
			t.Setenv(name, "")
		}
	}
	home = t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", "missing")
	return home
}

// settle parses a command line and applies its settings, without running it.
func settle(t *testing.T, args ...string) (*app, *pflag.FlagSet) {
	t.Helper()
	a := newApp(t.Context(), ui.Options{})
	a.ui = ui.New(a.streams)
	cmd, args, err := rootCommand(a).Find(args)
	if err == nil {
		err = cmd.ParseFlags(args)
	}
	if err == nil {
		err = a.applySettings(cmd)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a, cmd.Flags()
}

func TestSettings(t *testing.T) {
	const config = `# The cluster at home
url: https://git.example.com/home/fleet
branch: file
path: clusters/café
context: file
author-name: &me "Zoë: #1"
username: *me
author-email:
version: 2.10
private: no
timeout: 1h
components-extra:
  - image-reflector-controller
  - image-automation-controller
netbird-allow-group: admins,family
token-file: ../keys/token.txt
age-key-file: ~/age key.txt
ca-file: /etc/ca.crt
known-hosts-file: "-"
domain: only.for.add
`
	for way, save := range saved.Ways {
		t.Run(way, func(t *testing.T) {
			home := isolate(t)
			t.Setenv("PILOTLIGHT_CONFIG", writeFile(t, "à moi/réglages/my config.yaml", save(config)))
			t.Setenv("PILOTLIGHT_BRANCH", "variable")
			t.Setenv("PILOTLIGHT_CONTEXT", "variable")
			t.Setenv("PILOTLIGHT_URL", "")
			t.Setenv("PILOTLIGHT_GPG_KEY_RING", "ring.asc")
			_, flags := settle(t, "up", "--branch", "flag", "--kubeconfig=~/pi.yaml")

			got := map[string]string{}
			flags.VisitAll(func(flag *pflag.Flag) {
				if flag.Value.String() != flag.DefValue && flag.Name != configFlag {
					got[flag.Name] = flag.Value.String()
				}
			})
			if diff := cmp.Diff(map[string]string{
				"url": "https://git.example.com/home/fleet", "branch": "flag", "context": "variable", "path": "clusters/café",
				"author-name": "Zoë: #1", "username": "Zoë: #1", "version": "2.10", "private": "false", "timeout": "1h0m0s",
				"components-extra": "[image-reflector-controller,image-automation-controller]", "netbird-allow-group": "[admins,family]",
				"token-file": "à moi/keys/token.txt", "age-key-file": home + "/age key.txt", "ca-file": "/etc/ca.crt", "known-hosts-file": "-",
				"kubeconfig": home + "/pi.yaml", "gpg-key-ring": "ring.asc",
			}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestATokenVariableBeatsOnlyTheConfiguredFile(t *testing.T) {
	isolate(t)
	writeFile(t, "token.txt", "from-file")
	writeFile(t, "config.yaml", "token-file: token.txt")
	for _, c := range [][3]string{
		{"--config=config.yaml", "", "from-file"},
		{"--config=config.yaml", "from-variable", "from-variable"},
		{"--token-file=token.txt", "from-variable", "from-file"},
	} {
		t.Setenv(gitTokenVariable, c[1])
		a, _ := settle(t, "up", c[0])
		if got, err := a.readToken("token-file", "token.txt", gitTokenVariable); got != c[2] || err != nil {
			t.Errorf("%q gave %q, %v", c, got, err)
		}
	}
}

func TestAConfiguredListOfFiles(t *testing.T) {
	isolate(t)
	_, flags := settle(t, "secrets", "set", "--config", writeFile(t, "web/config.yaml", "from-file: [tls.crt, tls.key=key.pem]"))
	if got, _ := flags.GetStringArray("from-file"); !slices.Equal(got, []string{"web/tls.crt", "tls.key=web/key.pem"}) {
		t.Errorf("got %q", got)
	}
}

func TestAConfigurationFileGivesNoConsentToALoss(t *testing.T) {
	isolate(t)
	for _, c := range []struct {
		command, flag string
		counts        bool
	}{
		{"down", "yes", false},
		{"remove", "yes", false},
		{"backup restore", "yes", false},
		{"up", "no-restore", false},
		{"up", "update", false},
		{"up", "migrate", false},
		{"up", "replace-flux-credential", false},
		{"secrets set", "update", false},
		{"secrets rotate", "force-retire", false},
		{"up", "yes", true},
	} {
		t.Run(c.command+" "+c.flag, func(t *testing.T) {
			args := append(strings.Fields(c.command), "--config", writeFile(t, "config.yaml", c.flag+": true"))
			isSet := func(more ...string) (bool, int) {
				a, flags := settle(t, append(args, more...)...)
				return flags.Lookup(c.flag).Value.String() == "true", len(a.settingWarnings)
			}
			if set, warnings := isSet(); set != c.counts || (warnings == 0) != c.counts {
				t.Errorf("the file gave %v, with %d warnings", set, warnings)
			}
			if set, warnings := isSet("--" + c.flag); !set || warnings > 0 {
				t.Errorf("the flag gave %v, with %d warnings", set, warnings)
			}
			t.Setenv(variableFor(c.flag), "true")
			if set, warnings := isSet(); !set || warnings > 0 {
				t.Errorf("the variable gave %v, with %d warnings", set, warnings)
			}
		})
	}
}
