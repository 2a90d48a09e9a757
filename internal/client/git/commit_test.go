package git

import (
	"os"
	"path/filepath"
	"testing"
)

func TestDefaultAuthor(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
		check(os.Unsetenv(name))
	}
	t.Setenv("HOME", home)
	expect := func(name, email string) {
		t.Helper()
		if got := DefaultAuthor(); got != (Author{name, email}) {
			t.Errorf("got %q, want %q and %q", got, name, email)
		}
	}
	expect("pilotlight", "pilotlight@localhost")

	check(os.MkdirAll(filepath.Join(home, ".config/git"), 0o700))
	check(os.WriteFile(filepath.Join(home, ".config/git/config"), []byte("[user]\nname = Earlier\nemail = xdg@example.com\n"), 0o600))
	check(os.WriteFile(filepath.Join(home, ".gitconfig"), fromWindows([]byte("# mine\n[User]\n\tname = \"Test Author\"\n")), 0o600))
	expect("Test Author", "xdg@example.com")

	t.Setenv("GIT_AUTHOR_NAME", "Test <x>\nparent 0")
	t.Setenv("GIT_AUTHOR_EMAIL", "env@example.com")
	expect("Test x parent 0", "env@example.com")
}
