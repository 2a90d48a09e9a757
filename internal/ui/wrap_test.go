package ui

import "testing"

func TestWrap(t *testing.T) {
	for _, c := range []struct {
		name, text string
		width      int
		want       string
	}{
		{"between words", "one two three four", 15, "hint: one two\n      three\n      four"},
		{"no terminal", "one two three four", 0, "hint: one two three four"},
		{"a command", "run `pilotlight up --yes`, then wait", 20, "hint: run\n      `pilotlight up --yes`,\n      then wait"},
		{"an address", "https://git.example.com/a-b/c is gone", 20, "hint: https://git.example.com/a-b/c\n      is gone"},
		{"a flag", "pass --age-key-file", 20, "hint: pass\n      --age-key-file"},
		{"an indented line", "run:\n  ls -l one two three", 12, "hint: run:\n        ls -l one two three"},
		{"a line that is a command", "run:\nsudo ls one two three", 12, "hint: run:\n      sudo ls one two three"},
		{"aligned evidence", "here:   now", 30, "hint: here:   now"},
		{"a backtick alone", "a ` b c d", 11, "hint: a ` b\n      c d"},
		{"wide letters", "長い 長い 長い", 15, "hint: 長い 長い\n      長い"},
		{"colour", "\x1b[31mone\x1b[0m two", 13, "hint: \x1b[31mone\x1b[0m two"},
	} {
		if got := Wrap("hint: ", "      ", c.text, c.width); got != c.want {
			t.Errorf("%s: got\n%s\nwant\n%s", c.name, got, c.want)
		}
	}
}
