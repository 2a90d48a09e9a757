package textfile

import "testing"

func TestEachEncoding(t *testing.T) {
	for saved, want := range map[string]struct{ decoded, clean, trimmed string }{
		"":                          {},
		"a\xe4\n":                   {"a\xe4\n", "a\xe4\n", "a\xe4\n"},
		"\ufeffa\r\n":               {"a\r\n", "a\n", "a\r\n"},
		"\xff\xfea\x00\r\x00\n\x00": {"a\r\n", "a\n", "\xff\xfea\x00\r\x00\n\x00"},
		"\xfe\xff\x00a":             {"a", "a", "\xfe\xff\x00a"},
	} {
		decoded, clean, trimmed := Decode([]byte(saved)), Clean([]byte(saved)), TrimMark([]byte(saved))
		if string(decoded) != want.decoded || string(clean) != want.clean || string(trimmed) != want.trimmed {
			t.Errorf("%q: got %q, %q and %q, want %q", saved, decoded, clean, trimmed, want)
		}
	}
}
