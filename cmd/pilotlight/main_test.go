package main

import (
	"bytes"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"pilotlight": main})
}

// TestScripts runs the command line as it is typed. `exits N ARGS` runs
// pilotlight and checks its exit status.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				got := 0
				if exit, failed := ts.Exec("pilotlight", args[1:]...).(interface{ ExitCode() int }); failed {
					got = exit.ExitCode()
				}
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("exit status %d, want %s", got, args[0])
				}
				if output := ts.ReadFile("stdout"); strings.HasPrefix(output, "{") && !json.Valid([]byte(output)) {
					ts.Fatalf("stdout is not JSON")
				}
			},
		},
	})
}

func TestKeyFilesAreReadAsPeopleSaveThem(t *testing.T) {
	isolate(t)
	const clean = "-----BEGIN KEY-----\nAAAA\n-----END KEY-----\n"
	for way, save := range saved.Ways {
		file := writeFile(t, "ma clé", save(clean))
		a, set := settle(t, "up")
		flags := repositoryFlags{flags: set, privateKeyFile: file, knownHostsFile: file, caFile: file, appKeyFile: file}
		opts, err := flags.read(a)
		if err != nil {
			t.Fatal(err)
		}
		for _, got := range [][]byte{opts.Auth.PrivateKey, opts.Auth.KnownHosts, opts.Auth.CA, opts.Auth.App.PrivateKey} {
			if string(got) != clean {
				t.Errorf("%s gave %q", way, got)
			}
		}
	}
}

func TestATokenIsReadAsPeopleSaveIt(t *testing.T) {
	for _, file := range []string{
		"s3cret", "s3cret\n", "s3cret\r\n", "\ufeffs3cret\r\n", "\n  s3cret \n\n", "# GitHub, until May\ns3cret\n", "#old\ns3cret\n",
		"\xff\xfes\x003\x00c\x00r\x00e\x00t\x00\r\x00\n\x00",
	} {
		a := newApp(t.Context(), ui.Options{Stdin: strings.NewReader(file), Stdout: os.Stdout, Stderr: &bytes.Buffer{}})
		a.ui = ui.New(a.streams)
		if got, err := a.readToken("token-file", "-", ""); got != "s3cret" || err != nil {
			t.Errorf("%q gave %q, %v", file, got, err)
		}
	}
}
