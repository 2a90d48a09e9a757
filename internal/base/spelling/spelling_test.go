package spelling

import "testing"

func TestNearest(t *testing.T) {
	names := []string{"age-key-file", "branch", "dns-token-file", "token-file", "url", "yes"}
	for typed, want := range map[string]string{
		"brnach": "branch", "tokenFile": "token-file", "AGE_KEY_FILE": "age-key-file", "uri": "url",
		"token": "token-file", "key-file": "age-key-file", "colour": "", "x": "", "": "",
	} {
		if got := Nearest(typed, names); got != want {
			t.Errorf("%q gives %q, want %q", typed, got, want)
		}
	}
}
