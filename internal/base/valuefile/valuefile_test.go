package valuefile

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
)

func FuzzEveryValueReadsBack(f *testing.F) {
	for _, value := range []string{
		"", "plain", "0123", "true", "null", "~", "a #b", "a: b", " a ", "'\"", "*a", "!a", "${A}", "a\nb\n", "a\nb", "a\n\n", "\n a", "a \nb",
		"a\r\nb\r\n", "\ttab", "\x00\x1b[31m", "\xff\xfe", "\ufeffa", "\u2028\u0085", "Zoë 長い", "---\n...\n", strings.Repeat("word ", 60) + "end",
	} {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		values := map[string][]byte{".a": value, "007": []byte("x"), "z": value}
		for way, save := range saved.Ways {
			if way == "no final newline" {
				continue // That is the last line ending of a value of several lines.
			}
			if got, err := Read([]byte(save(string(Write(values))))); err != nil || !maps.EqualFunc(got, values, bytes.Equal) {
				t.Errorf("%s: %q came back as %q, %v", way, value, got, err)
			}
		}
	})
}

func TestRead(t *testing.T) {
	for text, want := range map[string]string{
		"pin: 0123": "0123", "pin: 1.10": "1.10", "pin: no": "no", "pin: null": "null", "pin:": "", "# note\npin: 'a #b' # note": "a #b", "pin: a#b": "a#b",
	} {
		if got, err := Read([]byte(text)); err != nil || string(got["pin"]) != want || got["pin"] == nil {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	for _, line := range []string{"pin: hunter2 #3", "pin: &hunter2", "pin: !hunter2", "pin: [hunter2]", "pin: {hunter2}", "a: hunter2", "pin: !!binary hunter2!", "pin: a: hunter2"} {
		if _, err := Read([]byte("a: b\n" + line)); err == nil || !strings.HasPrefix(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", line, err)
		}
	}
}
