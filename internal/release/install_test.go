//go:build linux

// Package release holds the tests of the scripts that make and install a release.
package release

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	latest        = "latest/download/"
	piArchive     = "pilotlight_linux_arm64.tar.gz"
	formerProgram = "the program from before"
)

// releases has the layout of GitHub's. Each program prints its version and platform.
func releases(t *testing.T) fstest.MapFS {
	t.Helper()
	files := fstest.MapFS{}
	for folder, version := range map[string]string{latest: "v2.0.0", "download/v1.0.0/": "v1.0.0"} {
		var sums []byte
		for _, platform := range []string{"linux_amd64", "linux_arm64", "linux_armv7", "darwin_amd64", "darwin_arm64"} {
			name := "pilotlight_" + platform + ".tar.gz"
			archive := pack(t, "#!/bin/sh\necho "+version+" "+platform)
			files[folder+name] = &fstest.MapFile{Data: archive}
			sums = fmt.Appendf(sums, "%x  %s\n%x  %[2]s.sbom.json\n", sha256.Sum256(archive), name, sha256.Sum256(nil))
		}
		files[folder+"checksums.txt"] = &fstest.MapFile{Data: sums}
	}
	return files
}

func pack(t *testing.T, program string) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	must(t, archive.AddFS(fstest.MapFS{"LICENSE": {}, "pilotlight": {Data: []byte(program), Mode: 0o755}}))
	must(t, archive.Close())
	must(t, zipped.Close())
	return packed.Bytes()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// install pipes the script to sh, as a user does, on a machine whose uname prints system.
func install(t *testing.T, files fstest.MapFS, system, dir string, args ...string) (string, error) {
	t.Helper()
	server := httptest.NewServer(http.FileServerFS(files))
	defer server.Close()
	tools := t.TempDir()
	for name, body := range map[string]string{"uname": "echo " + system, "shasum": `exec "sha${2}sum"`} {
		must(t, os.WriteFile(filepath.Join(tools, name), []byte("#!/bin/sh\n"+body), 0o755))
	}
	script, err := os.ReadFile("../../scripts/install.sh")
	must(t, err)

	cmd := exec.Command("sh", slices.Concat([]string{"-s", "--", "--from", server.URL, "--dir", dir}, args)...)
	cmd.Stdin = bytes.NewReader(script)
	cmd.Env = []string{"PATH=" + tools + ":" + os.Getenv("PATH"), "HOME=" + tools}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func assertOnlyProgram(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v, %v; want only the program", entries, err)
	}
}

func TestInstallChoosesTheBuild(t *testing.T) {
	for _, test := range []struct{ system, version, want string }{
		{"Linux x86_64", "latest", "v2.0.0 linux_amd64"},
		{"Linux aarch64", "v1.0.0", "v1.0.0 linux_arm64"},
		{"Linux armv7l", "1.0.0", "v1.0.0 linux_armv7"},
		{"Linux armv8l", "latest", "v2.0.0 linux_armv7"},
		{"Darwin x86_64", "latest", "v2.0.0 darwin_amd64"},
		{"Darwin arm64", "latest", "v2.0.0 darwin_arm64"},
	} {
		t.Run(test.system, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "mes outils", "préférés")
			if out, err := install(t, releases(t), test.system, dir, "--version", test.version); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			if got, err := exec.Command(filepath.Join(dir, "pilotlight")).Output(); string(got) != test.want+"\n" {
				t.Errorf("the program prints %q, %v; want %q", got, err, test.want)
			}
			assertOnlyProgram(t, dir)
		})
	}
}

func TestInstallReplacesTheProgram(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "pilotlight")
	must(t, os.WriteFile(program, []byte(formerProgram), 0o700))
	if out, err := install(t, releases(t), "Linux aarch64", dir); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if got, err := exec.Command(program).Output(); string(got) != "v2.0.0 linux_arm64\n" {
		t.Errorf("the program prints %q, %v; want the latest release", got, err)
	}
	if info, err := os.Stat(program); err != nil || info.Mode() != 0o755 {
		t.Errorf("got %v, %v; want a program that every user can run", info, err)
	}
}

func TestFailedInstallKeepsTheProgram(t *testing.T) {
	other, broken := pack(t, "#!/bin/sh\necho other"), pack(t, "#!/bin/sh\nexit 1")
	for name, test := range map[string]struct {
		// served replaces files of the latest release; nil removes one.
		served map[string][]byte
		system string
		args   []string
		want   string
	}{
		"another archive": {served: map[string][]byte{piArchive: other}, want: "and the release says"},
		"no checksums":    {served: map[string][]byte{"checksums.txt": nil}, want: "cannot download"},
		"empty checksums": {served: map[string][]byte{"checksums.txt": {}}, want: "does not list " + piArchive},
		"a broken program": {want: "does not run", served: map[string][]byte{
			piArchive:       broken,
			"checksums.txt": fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(broken), piArchive),
		}},
		"no such version":  {args: []string{"--version", "v9.0.0"}, want: "/download/v9.0.0/checksums.txt"},
		"a Pi Zero":        {system: "Linux armv6l", want: "no build for Linux armv6l"},
		"a mistyped flag":  {args: []string{"--versin", "1.0.0"}, want: "unknown option --versin"},
		"a missing value":  {args: []string{"--version"}, want: "--version needs a value"},
		"a file as folder": {args: []string{"--dir", "install_test.go"}, want: "cannot write to install_test.go"},
	} {
		t.Run(name, func(t *testing.T) {
			files := releases(t)
			for name, data := range test.served {
				if files[latest+name].Data = data; data == nil {
					delete(files, latest+name)
				}
			}
			dir := t.TempDir()
			program := filepath.Join(dir, "pilotlight")
			must(t, os.WriteFile(program, []byte(formerProgram), 0o755))

			out, err := install(t, files, cmp.Or(test.system, "Linux aarch64"), dir, test.args...)
			if err == nil || !strings.Contains(out, test.want) {
				t.Errorf("got %v, and want a failure with %q:\n%s", err, test.want, out)
			}
			if got, err := os.ReadFile(program); string(got) != formerProgram {
				t.Errorf("the program is now %q, %v", got, err)
			}
			assertOnlyProgram(t, dir)
		})
	}
}
