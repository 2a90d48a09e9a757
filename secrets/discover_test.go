package secrets_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// isolate hides the user's own keys, and returns sops's default file.
func isolate(t *testing.T) string {
	for _, name := range []string{"SOPS_AGE_KEY", "SOPS_AGE_KEY_FILE", "SOPS_AGE_KEY_CMD"} {
		t.Setenv(name, "")
	}
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	return filepath.Join(dir, "sops", "age", "keys.txt")
}

func write(path, content string) string {
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestDiscoverPoolsEverySource(t *testing.T) {
	inFile, fromCommand := newKey(), newKey()
	defaultFile := write(isolate(t), pluginIdentity+"\n"+backup.private+"\n"+home.private)
	namedFile := write(filepath.Join(t.TempDir(), "key.age"), protect(inFile.private))
	t.Setenv("SOPS_AGE_KEY", home.private)
	t.Setenv("SOPS_AGE_KEY_FILE", namedFile)
	t.Setenv("SOPS_AGE_KEY_CMD", "cat '"+write(filepath.Join(t.TempDir(), "my key"), fromCommand.private)+"'")

	keys, err := secrets.Discover(t.Context(), func(string) (string, error) { return password, nil })
	wantRecipients(t, keys, err, home.public, inFile.public, fromCommand.public, backup.public)
	if want := []string{"SOPS_AGE_KEY", namedFile, "the output of SOPS_AGE_KEY_CMD", defaultFile}; !slices.Equal(keys.Sources(), want) {
		t.Errorf("got sources %q, want %q", keys.Sources(), want)
	}
}

func TestDiscoverFindsWhatWasSavedAtTheDefault(t *testing.T) {
	for _, named := range []string{"", filepath.Join(t.TempDir(), "new", "age.key")} {
		want := isolate(t)
		if t.Setenv("SOPS_AGE_KEY_FILE", named); named != "" {
			want = named
		}
		keys, err := secrets.Discover(t.Context(), nil)
		wantRecipients(t, keys, err)
		if path, err := secrets.DefaultKeyFile(); err != nil || path != want {
			t.Fatalf("got %s, %v; want %s", path, err, want)
		}
		must(0, home.Save(want))
		keys, err = secrets.Discover(t.Context(), nil)
		wantRecipients(t, keys, err, home.public)
	}
}

func TestDiscoverAsksOnceForAFile(t *testing.T) {
	path := write(isolate(t), protect(home.private))
	t.Setenv("SOPS_AGE_KEY_FILE", path)
	declined := errors.New("declined")
	var asked []string
	_, err := secrets.Discover(t.Context(), func(source string) (string, error) {
		asked = append(asked, source)
		return "", declined
	})
	if !errors.Is(err, declined) || !slices.Equal(asked, []string{path}) {
		t.Errorf("got %v after asking for %q", err, asked)
	}
}

func TestDiscoverFaults(t *testing.T) {
	for _, tt := range []struct{ variable, value, want string }{
		{"SOPS_AGE_KEY", pluginIdentity, "SOPS_AGE_KEY: line 1 is an age plugin identity"},
		{"SOPS_AGE_KEY", home.public, "is a public key"},
		{"SOPS_AGE_KEY", armored(protect(home.private)), "protected by a passphrase"},
		{"SOPS_AGE_KEY_FILE", home.private, "holds a key instead of a file's name"},
		{"SOPS_AGE_KEY_FILE", t.TempDir(), "is a directory"},
		{"SOPS_AGE_KEY_CMD", "sh -c 'echo " + password + " >&2; exit 3'", "SOPS_AGE_KEY_CMD failed: exit status 3"},
		{"SOPS_AGE_KEY_CMD", home.private, "does not exist"},
		{"SOPS_AGE_KEY_CMD", "echo '" + password, "not closed"},
		{"SOPS_AGE_KEY_CMD", "true", "the output of SOPS_AGE_KEY_CMD is empty"},
	} {
		isolate(t)
		t.Setenv(tt.variable, tt.value)
		_, err := secrets.Discover(t.Context(), nil)
		wantError(t, err, report.Usage, tt.want)
	}
}

func TestDiscoverStopsItsCommand(t *testing.T) {
	isolate(t)
	t.Setenv("SOPS_AGE_KEY_CMD", "sleep 600")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := secrets.Discover(ctx, nil)
	wantError(t, err, report.Usage, "stopped before it printed a key")
}
