package textdiff

import "testing"

func TestUnified(t *testing.T) {
	for name, c := range map[string]struct{ before, after, want string }{
		"same":             {"a\n", "a\n", ""},
		"created":          {"", "a\nb\n", "@@ -0,0 +1,2 @@\n+a\n+b\n"},
		"emptied":          {"a\n", "", "@@ -1 +0,0 @@\n-a\n"},
		"no final newline": {"a\nb", "a\nc", "@@ -1,2 +1,2 @@\n a\n-b\n+c\n"},
	} {
		if got := Unified(c.before, c.after); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
